"""What differs between single-label, multi-label and score models.

Users, model files and JSON name a task with a string. Code looks that up in `TASKS`, and then calls
a method of the task or asks one of its traits. It does not compare names.
"""

from textblend.tasks.base import Floats, Headline, Task
from textblend.tasks.multi_label import MULTI
from textblend.tasks.score import SCORE
from textblend.tasks.single_label import SINGLE

__all__ = ["HEADLINES", "MULTI", "SCORE", "SINGLE", "TASKS", "Floats", "Task"]

# native/include/textblend.h numbers the tasks in this order.
TASKS: dict[str, Task] = {task.name: task for task in (SINGLE, MULTI, SCORE)}
# For stored results, which name their metric and not their task.
HEADLINES: dict[str, Headline] = {task.metric: task.headline for task in TASKS.values()}
