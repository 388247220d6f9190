from math import log

import pytest
import torch
from torch.nn import functional

from textblend.supervised.training_set import blending_loss
from textblend.tasks import TASKS


def loss(task, student, teacher, targets, *, labelled=True, scored=True, **settings):
    return blending_loss(
        TASKS[task],
        torch.as_tensor(student),
        teacher_logits=torch.as_tensor(teacher),
        scored=torch.tensor(scored),
        targets=torch.as_tensor(targets),
        labelled=torch.tensor(labelled),
        **{"soft_weight": 0.8, "temperature": 2, **settings},
    ).mean()


@pytest.mark.parametrize(
    ("labelled", "scored", "soft", "hard"),
    [(True, True, 0.8, 0.2), (False, True, 0.8, 0), (True, False, 0, 1)],
)
def test_a_case_worked_by_arithmetic(labelled, scored, soft, hard):
    # At T = 2 the student gives 3/4, 1/4 and the teacher 2/3, 1/3. At T = 1 the student gives
    # 9/10, 1/10. One sigmoid is a softmax over two.
    expected = soft * 4 * -(2 / 3 * log(3 / 4) + 1 / 3 * log(1 / 4)) + hard * -log(1 / 10)
    row = {"labelled": labelled, "scored": scored}
    single = loss("single", [[log(9), 0.0]], [[log(4), 0.0]], [[0.0, 1.0]], **row)
    multi = loss("multi", [[log(9)]], [[log(4)]], [[0.0]], **row)
    assert [single, multi] == pytest.approx([expected, expected])
    assert loss("score", [[3.0]], [[1.0]], [[-2.0]], **row) == pytest.approx(soft * 4 + hard * 25)


def test_the_papers_setting_is_cross_entropy_against_a_mixed_target():
    torch.manual_seed(0)
    student, teacher = torch.randn(9, 4), torch.randn(9, 4)
    labels = functional.one_hot(torch.randint(4, (9,)), 4).float()
    expected = functional.cross_entropy(student, 0.5 * teacher.softmax(dim=1) + 0.5 * labels)
    found = loss("single", student, teacher, labels, soft_weight=0.5, temperature=1)
    torch.testing.assert_close(found, expected)
