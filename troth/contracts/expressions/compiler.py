"""Give the names in an expression their meaning, and check its types."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from troth.contracts.analysis_schema import AnalysisSpec, Metric
from troth.contracts.expressions import functions, table_names
from troth.contracts.expressions.arguments import Scope, number, truth
from troth.contracts.expressions.functions import FUNCTIONS, broadcast
from troth.contracts.expressions.syntax import Syntax, parse
from troth.contracts.expressions.table_names import ATTRIBUTES, is_source
from troth.contracts.expressions.terms import Many, Term, members, unknown_name
from troth.errors import no_such
from troth.records.analysis import Filter, Filters, IntervalSpec
from troth.records.expressions import DEPTH, Apply, Broken, Calibrated, Constant, Each, ExpressionError, Kind, Node
from troth.records.fields import Location, Problem
from troth.records.plan import Plan
from troth.records.slices import sliced

Role = Literal["metric", "exploratory", "calibrated", "test", "rule"]


@dataclass(frozen=True)
class ExpressionSource:
    """An expression, and its place in the contract."""

    location: Location
    expression: str
    role: Role
    name: str = ""
    phase: str | None = None
    """For a gate or a calibration, the phase that it belongs to."""
    metric: Metric | None = field(default=None, compare=False)


class _Echo(ExpressionError):
    """The expression uses a name whose own definition is at fault, and is reported there."""


class Compiler:
    def __init__(self, plan: Plan, spec: AnalysisSpec) -> None:
        self.plan, self.spec = plan, spec
        self.scope = Scope(IntervalSpec(**spec.interval.written_out()), plan)
        self.names: dict[str, ExpressionSource] = {}
        self.families: dict[str, dict[str, ExpressionSource]] = {}
        self.terms: dict[ExpressionSource, Term] = {}
        self.problems: list[Problem] = []
        self._open: list[ExpressionSource] = []
        self._depth = 0

    def compile(self, source: ExpressionSource) -> Term:
        """The term of an expression, or a broken node and a problem."""
        if source in self._open:
            cycle = [other.name for other in self._open[self._open.index(source) :]]
            raise ExpressionError(f"{' uses '.join([*cycle, source.name])}. Nothing can be defined by itself.")
        if source not in self.terms:
            self._open.append(source)
            try:
                self.terms[source] = self._checked(source, self._term(parse(source.expression)))
            except ExpressionError as error:
                self.terms[source] = Broken(str(error))
                if not isinstance(error, _Echo):
                    self.problems.append(Problem(source.location, str(error), missing=error.missing))
            self._open.pop()
        return self.terms[source]

    def each(self, term: Term, name: str) -> Many:
        """Stands for a node for each value of a field."""
        if isinstance(term, Many):
            raise ExpressionError("this is several figures already. Slice one of them, or their mean(...).")
        return Many({f"{name}=*": sliced(term, (Filter(name, ()),))}, Each((term,), name))

    def _checked(self, source: ExpressionSource, term: Term) -> Term:
        if source.metric:
            changes = source.metric.interval
            interval = self.scope.interval.model_copy(update=changes.model_dump(exclude_none=True)) if changes else None
            term = broadcast(lambda node: Apply("metric", (number(node),), interval), [term])
            if isinstance(term, Node):
                return term.named(source.name)
            named: dict[str, Node] = {key: node.named(f"{source.name}[{key}]") for key, node in term.members.items()}
            return Many(named, term.each)
        if isinstance(term, Many):
            joins = "any(...) or all(...)" if members(term)[0].kind is Kind.TRUTH else "mean(...), max(...) or min(...)"
            raise ExpressionError(f"this stands for several values, and one is needed. Join them with {joins}.")
        if source.role == "calibrated":
            value = term if term.kind is Kind.CHOICE else number(term)
            return Calibrated(source.name, str(source.phase), value, text=source.name)
        if source.role == "test":
            return functions.p_value(self.scope, term)
        return truth(term)

    def _defined(self, source: ExpressionSource) -> Term:
        if isinstance(term := self.compile(source), Broken):
            raise _Echo(term.message)
        return term

    def _term(self, syntax: Syntax) -> Term:
        if self._depth > DEPTH:
            raise ExpressionError(
                f"with its metrics written out, this is over the limit of {DEPTH} levels. Shorten it."
            )
        self._depth += 1
        try:
            return self._build(syntax)
        finally:
            self._depth -= 1

    def _build(self, syntax: Syntax) -> Term:
        match syntax.kind:
            case "number":
                return Constant(float(syntax.text))
            case "name":
                return self._name(syntax.text)
            case "text":
                raise ExpressionError(f'"{syntax.text}" is text, where a number or a table is needed.')
            case "operator":
                return broadcast(partial(functions.operate, syntax.text), [self._term(arg) for arg in syntax.args])
            case "call":
                return self._call(syntax.text, syntax.args)
            case "list":
                nodes = [node for arg in syntax.args for node in self._listed(self._term(arg))]
                labels = [str(node) for node in nodes]
                if len(set(labels)) < len(labels):
                    labels = [str(place + 1) for place in range(len(nodes))]
                return Many(dict(zip(labels, nodes, strict=True)))
        if (table := self._table(syntax)) is not None:
            return table
        if syntax.kind == "pick":
            raise ExpressionError("only a sweep takes (param=value), as in holdout.grid(lr=0.1).")
        inner = self._term(syntax.args[0])
        if syntax.kind == "slice":
            return broadcast(lambda node: sliced(node, syntax.filters), [inner])
        if syntax.text not in ATTRIBUTES:
            raise ExpressionError(no_such(f"part of {members(inner)[0]} named", syntax.text, ATTRIBUTES))
        return broadcast(partial(functions.attribute, self.scope, syntax.text), [inner])

    def _listed(self, term: Term) -> list[Node]:
        if isinstance(term, Many) and term.each:
            raise ExpressionError("each(...) is a list already. Remove the brackets around it.")
        return members(term)

    def _name(self, name: str) -> Term:
        if source := self.names.get(name):
            if source.role == "exploratory" and self._open[-1].role != "exploratory":
                raise ExpressionError(f'"{name}" is exploratory, so nothing may rest on it. Move it to `metrics`.')
            return self._defined(source)
        example = next(iter(self.plan.conditions))
        if name.lower() in ("true", "false"):
            raise ExpressionError(f"`{name}` never changes. Compare a metric, or put a last verdict under `otherwise`.")
        if is_source(self.plan, name):
            raise ExpressionError(f'"{name}" alone is no table. Add a condition, as in {name}.{example}.')
        if name in self.plan.conditions or name in self.plan.groups:
            data = next((phase.scored_data for phase in self.plan.phases.values() if phase.scored_data), "PHASE")
            raise ExpressionError(f'"{name}" is a condition. Say where it was scored, as in {data}.{name}.')
        if name in self.families:
            raise ExpressionError(f'"{name}" is a family. Read one of its tests with holm({name}.TEST).')
        if name in self.spec.hypotheses:
            raise ExpressionError(f'"{name}" is a hypothesis, and no verdict rests on another. Use `conclusions`.')
        raise unknown_name("metrics", "metric", name, self.names)

    def _table(self, syntax: Syntax) -> Term | None:
        """The table that a dotted name spells, if it does: SOURCE.CONDITION(picks)[filters].COLUMN."""
        column = None
        filters: Filters = ()
        picks: Filters = ()
        if syntax.kind == "attribute" and syntax.args[0].kind != "name":
            if syntax.text in ATTRIBUTES:
                return None
            column, syntax = syntax.text, syntax.args[0]
            if syntax.kind == "slice":
                filters, syntax = syntax.filters, syntax.args[0]
        if syntax.kind == "pick":
            picks, syntax = syntax.filters, syntax.args[0]
        if syntax.kind != "attribute" or syntax.args[0].kind != "name":
            return None
        source, condition = syntax.args[0].text, syntax.text
        if not self._reads_table(source, condition):
            return None
        term = table_names.resolve_table(self.plan, source, self._condition(source, condition), column, picks)
        return broadcast(lambda node: sliced(node, filters), [term]) if filters else term

    def _reads_table(self, first: str, second: str) -> bool:
        is_condition = second in self.plan.conditions or second in self.plan.groups
        if not is_source(self.plan, first):
            if first not in self.names and first not in self.families and is_condition and second not in ATTRIBUTES:
                raise unknown_name("data", "data set or phase", first, [*self.plan.data, *self.plan.phases])
            return False
        if first in self.names and second in ATTRIBUTES:
            if is_condition:
                raise ExpressionError(f"{first}.{second} could be a table or part of a metric. Rename the metric.")
            return False
        return True

    def _condition(self, source: str, name: str) -> str | Calibrated:
        if name in self.plan.conditions or name in self.plan.groups:
            return name
        calibrated = [other for other, found in self.names.items() if found.role == "calibrated"]
        if name in calibrated:
            chosen = self._defined(self.names[name])
            if isinstance(chosen, Calibrated) and chosen.kind is Kind.CHOICE:
                return chosen
            raise ExpressionError(f'"{name}" is a number, not a condition. argmax(...) chooses a condition.')
        if name in ATTRIBUTES:
            raise ExpressionError(
                f"name the condition first, as in {source}.{next(iter(self.plan.conditions))}.{name}."
            )
        raise unknown_name("conditions", "condition", name, [*(self.plan.groups | self.plan.conditions), *calibrated])

    def _call(self, name: str, args: Sequence[Syntax]) -> Term:
        if name == "each":
            return self._each(args)
        if name == "holm":
            return self._holm(args)
        if name not in FUNCTIONS:
            raise ExpressionError(no_such("function", name, sorted([*FUNCTIONS, "each", "holm"])))
        terms = [
            Node(text=arg.text)
            if place == 1 and FUNCTIONS[name].takes_word and arg.kind in ("name", "text", "number")
            else self._term(arg)
            for place, arg in enumerate(args)
        ]
        return FUNCTIONS[name].call(name, self.scope, terms)

    def _each(self, args: Sequence[Syntax]) -> Term:
        source = self.names.get(args[0].text) if args[0].kind == "name" else None
        fields = [arg.text for arg in args[1:]] or (source.metric.by if source and source.metric else ())
        term = self._term(args[0])
        if len(fields) != 1 or any(arg.kind != "name" for arg in args[1:]):
            raise ExpressionError("name one field of the data to slice by, as in each(gain, stage).")
        return self.each(term, fields[0])

    def _holm(self, args: Sequence[Syntax]) -> Node:
        if len(args) != 1 or args[0].kind != "attribute" or args[0].args[0].kind != "name":
            raise ExpressionError("write holm(FAMILY.TEST), with the tests listed under `families`.")
        family, test = args[0].args[0].text, args[0].text
        if family not in self.families:
            raise unknown_name("families", "family", family, self.families)
        tests = self.families[family]
        if test not in tests:
            raise ExpressionError(no_such(f"test in {family} named", test, tests))
        order = [test, *sorted(set(tests) - {test})]
        p_values = tuple(node for name in order for node in members(self._defined(tests[name])))
        return Apply("holm", p_values, text=f"holm({family}.{test})")
