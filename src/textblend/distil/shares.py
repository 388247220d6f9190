"""How a run's time budget is divided.

Each stage gets its share of the time that is left when it starts, so whatever one stage does not
need goes to the later ones. The blended student gets all that remains.
"""

from textblend.distil.evidence import Shares

WORD_VECTORS = 0.25
TEACHER_VALIDATION, STUDENT_VALIDATION = 0.06, 0.03  # for one pass over the validation rows
NGRAMS, NGRAMS_IN_SEARCH = 0.75, 0.03
BASELINE, AFTER_SEARCH = 0.08, 0.15  # for the student alone
SOLVED = 0.015  # likewise, if the linear model makes next to no mistakes
TEACHER = 0.5
TEACHER_USES = Shares(trial=0.08, frozen=0.35, tuning=TEACHER)
LINEAR_VECTORS = 0.1
SCOPE = 0.25  # it is left out if it would take more
NGRAMS_WITH_VECTORS, REFIT = 0.3, 0.35  # each is left out if it would take more
LABELLING, SHORTER_LABELLING = 0.7, 0.4  # shorter if the teacher is quick or a search follows
SEARCH = 0.5
ONLY_MODEL = 0.9  # for a run that trains just one network
EMBEDDING, FOLD_STEPS = 0.4, 0.7  # in cross-validation; the second is shared by all the folds
