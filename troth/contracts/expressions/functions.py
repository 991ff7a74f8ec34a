"""The operators and functions of the language: what each accepts, and the node that it builds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from troth.auditors.statistics.ranges import span
from troth.contracts.expressions import standard_metrics
from troth.contracts.expressions.arguments import Scope, figure, literal, number, scorewise, truth
from troth.contracts.expressions.terms import Many, Term, members
from troth.errors import counted
from troth.records.analysis import Axis
from troth.records.expressions import (
    COMPARISONS,
    LOGIC,
    Apply,
    Constant,
    ExpressionError,
    Kind,
    Node,
    apply,
    bracketed,
    interval_of,
    tables,
    unwrapped,
    walk,
)


def broadcast(build: Callable[..., Node], args: Sequence[Term]) -> Term:
    """Build a node, or one for each member where some arguments are several."""
    several = [arg for arg in args if isinstance(arg, Many)]
    if not several:
        return build(*args)
    first = several[0]
    if any((other.each, len(other.members)) != (first.each, len(first.members)) for other in several):
        raise ExpressionError("these lists do not pair up. Give them the same length, or the same slices.")
    columns = [members(arg) if isinstance(arg, Many) else [arg] * len(first.members) for arg in args]
    each = first.each and replace(first.each, over=tuple(t for arg in several if arg.each for t in arg.each.over))
    return Many(each=each, members={label: build(*row) for label, *row in zip(first.members, *columns, strict=True)})


def operate(op: str, *args: Node) -> Node:
    for arg in args:
        truth(arg) if op in LOGIC else number(arg)
    if op == "/" and span(args[1]) == (0, 0):
        raise ExpressionError(f"the denominator {args[1]} is always zero. Divide by something else.")
    return apply(op, *args)


def attribute(scope: Scope, name: str, node: Node) -> Node:
    """`.mean`, `.low` or `.high`."""
    text = f"{bracketed(node)}.{name}"
    if name == "mean":
        return apply("estimate", number(node)).named(text)
    return Apply(name, (figure(node),), interval_of(node, scope.interval), text=text)


def _quantile(scores: Node, share: Node) -> Node:
    return apply("quantile", *scorewise(number(scores)), literal(share, "a quantile's share", 0, 1))


def _summary(op: str, scores: Node) -> Node:
    return apply(op, *scorewise(scores if op == "mean" else number(scores)))


def _ece(confidence: Node, scores: Node, bins: Node | None = None) -> Node:
    count = literal(bins or Constant(10), "the number of bins", 1, 100)
    if not count.value.is_integer():
        raise ExpressionError(f"the number of bins must be whole, but is {count}.")
    if not all(table.data for table in tables(*scorewise(number(confidence), scores))):
        raise ExpressionError("ece needs a confidence and a score for each item. Use the columns of a probe phase.")
    return apply("ece", confidence, scores, count)


def _transition(was: str, now: str, before: Node, after: Node, solved: Node | None = None) -> Node:
    top = max(span(number(node)).high for node in scorewise(before, after))
    if solved is None and math.isinf(top):
        raise ExpressionError("these scores have no known top. Give the score that counts as solved as a third value.")
    mark = number(solved or Constant(top))
    return _summary("mean", apply("and", apply(was, before, mark), apply(now, after, mark)))


def _noninferior(scope: Scope, estimate: Node, margin: Node) -> Node:
    if span(number(margin)).high < 0:
        raise ExpressionError(f"the margin is a distance, but {margin} is negative. Drop its sign.")
    return apply(">", attribute(scope, "low", estimate), apply("negative", margin))


def _equivalent(scope: Scope, estimate: Node, margin: Node) -> Node:
    return apply("and", _noninferior(scope, estimate, margin), apply("<", attribute(scope, "high", estimate), margin))


def _over(axes: tuple[Axis, ...], scope: Scope, estimate: Node) -> Node:
    return Apply("metric", (figure(estimate),), interval_of(estimate, scope.interval).model_copy(update={"over": axes}))


def p_value(scope: Scope, claim: Node) -> Node:
    """The p-value for the claim that a comparison holds in truth."""
    if not (isinstance(claim, Apply) and claim.op in COMPARISONS) or claim.op == "==":
        raise ExpressionError("a test is one comparison, such as gain > 0, gain < margin or gain != 0.")
    if apply("-", *claim.args).kind is not Kind.FIGURE:
        raise ExpressionError(f"`{claim}` has no interval to test. Compare the metric itself, as in gain > 0.")
    tested = next(arg for arg in claim.args if arg.kind is Kind.FIGURE)
    return Apply("p", (claim,), interval_of(tested, scope.interval))


def _seeds(scope: Scope, claim: Node) -> Node:
    if any(isinstance(node, Apply) and node.op == "seeds" for node in walk(claim)):
        raise ExpressionError("seeds cannot be counted inside one seed. Keep the outer count.")
    return apply("seeds", truth(claim), Constant(len(scope.plan.seeds))).named(f"seeds({claim})")


def _gathered(op: str, check: Callable[[Node], Node], *args: Term) -> Apply:
    """One node over all the members of the arguments."""
    parts: list[Node] = []
    for arg in args:
        nodes = tuple(map(check, members(arg)))
        if isinstance(arg, Many) and arg.each:
            nodes = (slices := Apply(op, nodes, each=arg.each),)
            if len(args) == 1:
                return slices
        parts += nodes
    if op == "count" and any(part.kind is not Kind.TRUTH for part in parts):
        return apply("+", *(apply(op, part) if part.kind is Kind.TRUTH else part for part in parts))
    return apply(op, *parts)


def _is_single(args: Sequence[Term]) -> bool:
    return len(args) == 1 and isinstance(args[0], Node)


def _mean(*args: Term) -> Node:
    nodes = [node for arg in args for node in members(arg)]
    if _is_single(args):
        return _summary("mean", nodes[0])
    if any(isinstance(arg, Many) and arg.each for arg in args):  # only the data can say what to divide by
        return _gathered("average", number, *args)
    return apply("/", _gathered("+", number, *args), Constant(len(nodes)))


def _extreme(op: str, *args: Term) -> Node:
    if _is_single(args):
        return _summary("greatest" if op == "max" else "least", *members(args[0]))
    return _gathered(op, number, *args)


def _sum(*args: Term) -> Node:
    if _is_single(args):
        raise ExpressionError("sum adds several figures, or the members of a sweep. For one table, use its mean.")
    return _gathered("+", number, *args)


def _quantifier(op: str, *args: Term) -> Node:
    if _is_single(args):
        raise ExpressionError(
            "this needs several comparisons: list them, or use a sweep or each(x, field). "
            "Over seeds, there are seeds(...), any_seed(...) and all_seeds(...)."
        )
    return _gathered(op, truth, *args)


def _choice(op: str, *args: Term) -> Node:
    options = [number(node) for arg in args for node in members(arg)]
    conditions = [{table.condition for table in tables(option)} for option in options]
    shared = set.intersection(*conditions)
    distinct = [found - shared for found in conditions]
    labels = tuple(name for found in distinct for name in found if isinstance(name, str))
    if any(len(found) != 1 for found in distinct) or len(set(labels)) != len(options):
        raise ExpressionError(f"{op} chooses a condition. Give one figure for each, as in {op}(dev.small, dev.large).")
    return Apply(op, tuple(options), labels=labels)


@dataclass(frozen=True)
class Function:
    usage: str
    """How it is called. Optional arguments end in `?`, and `...` allows any number."""
    build: Callable[..., Node]
    reads_scope: bool = False
    takes_lists: bool = False
    """If not, it is applied to each member of a list."""
    takes_word: bool = False
    """Whether its second argument can be a name from the data or the params, and no expression."""

    def call(self, name: str, scope: Scope, args: Sequence[Term]) -> Term:
        build = partial(self.build, scope) if self.reads_scope else self.build

        def named(*parts: Term) -> Node:
            node = build(*parts)
            shown = [str(node) for part in parts for node in members(part)]
            listed = ", ".join(shown if len(shown) <= 4 else [shown[0], "...", shown[-1]])
            # Comparisons stay nameless, so that a report lists the numbers inside them.
            return node.named(f"{name}({listed})") if unwrapped(node).kind is not Kind.TRUTH else node

        if self.takes_lists or self.usage.endswith("..."):
            return named(*args)
        most = self.usage.count(",") + 1
        if not most - self.usage.count("?") <= len(args) <= most:
            raise ExpressionError(f"{name} got {counted(len(args), 'value')}. Write {name}({self.usage}).")
        return broadcast(named, args)


_TRANSITIONS = {"kept": (">=", ">="), "learned": ("<", ">="), "degraded": (">=", "<"), "never_solved": ("<", "<")}

FUNCTIONS: dict[str, Function] = {
    **{name: Function("x", partial(operate, name)) for name in ("abs", "sqrt", "log", "exp")},
    **{name: Function("x, ...", partial(_extreme, name)) for name in ("max", "min")},
    **{name: Function("x, ...", partial(_choice, name)) for name in ("argmax", "argmin")},
    **{name: Function("scores", partial(_summary, name)) for name in ("iqm", "sd")},
    **{name: Function("before, after, solved?", partial(_transition, *ops)) for name, ops in _TRANSITIONS.items()},
    "mean": Function("x, ...", _mean),
    "sum": Function("x, ...", _sum),
    "median": Function("scores", lambda scores: _quantile(scores, Constant(0.5))),
    "quantile": Function("scores, share", _quantile),
    "ece": Function("confidence, scores, bins?", _ece),
    "macro_f1": Function("scores", partial(standard_metrics.by_class, "f1"), reads_scope=True),
    **{
        name: Function(usage, partial(standard_metrics.by_class, name), reads_scope=True, takes_word=True)
        for name, usage in {"f1": "scores, class", "precision": "scores, class?", "recall": "scores, class?"}.items()
    },
    "auroc": Function("confidence, scores", standard_metrics.auroc),
    "perplexity": Function("log_likelihoods, tokens?", standard_metrics.perplexity, reads_scope=True),
    **{
        name: Function("sweep, param?", getattr(standard_metrics, name), True, takes_lists=True, takes_word=True)
        for name in ("slope", "auc", "spearman")
    },
    "unpaired": Function("a, b", lambda a, b: apply("unpaired", figure(a), figure(b))),
    "over_seeds": Function("x", partial(_over, ("seeds",)), reads_scope=True),
    "over_items": Function("x", partial(_over, ("items",)), reads_scope=True),
    "equivalent": Function("x, margin", _equivalent, reads_scope=True),
    "noninferior": Function("x, margin", _noninferior, reads_scope=True),
    "p": Function("comparison", p_value, reads_scope=True),
    "any": Function("comparison, ...", partial(_quantifier, "or")),
    "all": Function("comparison, ...", partial(_quantifier, "and")),
    "count": Function("comparison, ...", partial(_quantifier, "count")),
    "seeds": Function("comparison", _seeds, reads_scope=True),
    "any_seed": Function("comparison", lambda c, claim: apply(">=", _seeds(c, claim), Constant(1)), True),
    "all_seeds": Function(
        "comparison", lambda c, claim: apply("<", _seeds(c, operate("not", claim)), Constant(1)), True
    ),
}
