from math import log

import pytest
import torch
from torch.nn import functional

from textblend.blending.loss import NO_LABEL, blending_loss


@pytest.mark.parametrize(
    ("label", "scored", "soft", "hard"),
    [(1, True, 0.8, 0.2), (NO_LABEL, True, 0.8, 0), (1, False, 0, 1)],
)
def test_a_case_worked_by_arithmetic(label, scored, soft, hard):
    # At T = 2 the student gives 3/4, 1/4 and the teacher 2/3, 1/3. At T = 1 the student gives
    # 9/10, 1/10.
    student, teacher = torch.tensor([[log(9), 0.0]]), torch.tensor([[log(4), 0.0]])
    expected = soft * 4 * -(2 / 3 * log(3 / 4) + 1 / 3 * log(1 / 4)) + hard * -log(1 / 10)
    loss = blending_loss(
        student,
        teacher,
        torch.tensor([label]),
        torch.tensor([scored]),
        soft_weight=0.8,
        temperature=2,
    )
    assert loss.item() == pytest.approx(expected)


def test_the_papers_setting_is_cross_entropy_against_a_mixed_target():
    torch.manual_seed(0)
    student, teacher, labels = torch.randn(9, 4), torch.randn(9, 4), torch.randint(4, (9,))
    target = 0.5 * teacher.softmax(dim=1) + 0.5 * functional.one_hot(labels, 4)
    scored = torch.ones(9, dtype=torch.bool)
    loss = blending_loss(student, teacher, labels, scored, soft_weight=0.5, temperature=1)
    torch.testing.assert_close(loss, functional.cross_entropy(student, target))
