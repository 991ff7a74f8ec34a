import random

from scipy.optimize import linprog

from troth.contracts.expressions.elimination import inequality, is_feasible


def test_elimination_agrees_with_a_linear_program():
    chance, seen = random.Random(0), set()
    for _ in range(150):
        rows = [
            ({unknown: chance.randint(-4, 4) for unknown in chance.sample(range(5), 2)}, chance.randint(-3, 3))
            for _ in range(chance.randint(2, 9))
        ]
        matrix = [[-weights.get(unknown, 0) for unknown in range(5)] for weights, _ in rows]
        expected = linprog([0] * 5, matrix, [constant / 2 for _, constant in rows], bounds=(None, None)).success
        assert is_feasible([inequality(*row, 2, False) for row in rows], lambda _: None) == expected
        seen.add(expected)
    assert seen == {True, False}


def test_a_strict_bound_excludes_the_one_point_that_is_left():
    at_most_a_third = inequality({0: -3}, 1, 1, False)
    assert is_feasible([at_most_a_third, inequality({0: 6}, -2, 1, False)], lambda _: None)
    assert not is_feasible([at_most_a_third, inequality({0: 6}, -2, 1, True)], lambda _: None)
