"""Call a plug-in's code so that what it raises, or wrongly returns, is reported as that plug-in's fault."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, InstanceOf, TypeAdapter, ValidationError, model_validator

from troth.auditors.guards.base import Guard
from troth.auditors.scorers.base import Scorer
from troth.entry_points import PluginError
from troth.errors import TrothError
from troth.records.calls import Response, Sent
from troth.records.entries import ModelPin
from troth.records.evidence import Check
from troth.records.fields import Problem, Settings
from troth.records.plan import GuardStage
from troth.runners.backends.base import Likelihood, Model, ModelBackend, ModelError

_PROBLEMS = (list[InstanceOf[Problem]], "Problems")
_NAMES = (tuple[str, ...], "a tuple of texts")
_FINITE = Annotated[float, Field(allow_inf_nan=False)]
# What Troth relies on in each attribute, or in what each method returns.
_EXPECTED: dict[str, tuple[Any, str]] = {
    "version": (Annotated[int, Field(strict=True, ge=0, lt=10**9)], "a whole number"),
    "bounds": (tuple[_FINITE | None, _FINITE | None], "two finite numbers, or None for no bound"),
    "stage": (GuardStage, "before_call, state_held or after_cell"),
    "check": (InstanceOf[Check], "a Check"),
    "pin": (InstanceOf[ModelPin], "a ModelPin"),
    "open": (InstanceOf[Model], "a Model"),
    "prepare": (list[InstanceOf[Sent]], "a Sent for each request"),
    "generate": (list[InstanceOf[Response]], "a Response for each request"),
    "log_likelihoods": (list[list[Likelihood]], "a Likelihood, of one token or more, for each continuation"),
    **dict.fromkeys(("counts", "grade", "describe", "device"), (str, "text")),
    **dict.fromkeys(("needs", "reads", "capabilities", "frame", "speedups"), _NAMES),
    **dict.fromkeys(("lint", "lint_data", "lint_model"), _PROBLEMS),
}


@cache
def _contained_class(base: type[Settings], unit: Any, who: str) -> type[Settings]:
    """A subclass in which all that Troth calls is checked. `who` names the unit and its plug-in."""
    if not (isinstance(unit, type) and issubclass(unit, base)):
        raise TypeError(f"it must be a subclass of troth.plugins.{base.__name__}")

    def validate(_: type, value: Any, handler: Callable[[Any], Any]) -> Any:
        with _blaming(who, "its settings", ValueError):  # a ValueError is a fault in the contract
            return handler(value)

    members: dict[str, Any] = {"__doc__": unit.__doc__, "__module__": unit.__module__}
    members["_contained"] = model_validator(mode="wrap")(classmethod(validate))  # type: ignore[arg-type]
    offered = (name for name in vars(base) if not name.startswith(("_", "model_")) and name not in unit.model_fields)
    for name in offered:
        if isinstance(member := inspect.getattr_static(unit, name), property):
            members[name] = property(partial(call_plugin, who, name, member.__get__))
        elif inspect.isfunction(member):
            members[name] = _method(who, name, member)
        else:
            _checked(who, name, member)
    contained: type[Settings] = type(unit.__name__, (unit,), members)
    contained.model_json_schema()  # a plan stores its settings as JSON
    return contained


contained_scorer, contained_guard, contained_backend = (
    partial(_contained_class, base) for base in (Scorer, Guard, ModelBackend)
)


class _ContainedModel:
    def __init__(self, model: Model, who: str) -> None:
        self._model, self._who = model, who

    def __getattr__(self, name: str) -> Any:
        if inspect.isfunction(getattr(Model, name)):
            return partial(self._ask, name)
        return call_plugin(self._who, name, getattr, self._model, name)

    def _ask(self, name: str, *arguments: Any) -> Any:
        refusal = () if name == "close" else (ModelError,)
        try:
            given = call_plugin(self._who, name, getattr(self._model, name), *arguments, passing=refusal)
        except ModelError as error:
            raise ModelError(f"{self._who} refused a request: {error}") from None
        if name == "log_likelihoods":
            counted = [sum(likelihood.tokens > 0 for likelihood in row) for row in given]
            is_whole = counted == list(map(len, given)) == list(map(len, arguments[1]))
        else:
            is_whole = name not in ("prepare", "generate") or len(given) == len(arguments[0])
        if not is_whole:
            raise PluginError(f"{self._who} must give {_EXPECTED[name][1]} in `{name}`.")
        return given


def _method(who: str, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def method(*arguments: Any, **keywords: Any) -> Any:
        given = call_plugin(who, name, partial(function, **keywords), *arguments)
        return _ContainedModel(given, who) if name == "open" else given

    return method


def call_plugin(
    who: str, name: str, function: Callable[..., Any], *arguments: Any, passing: tuple[type[Exception], ...] = ()
) -> Any:
    with _blaming(who, f"`{name}`", *passing):
        given = function(*arguments)
        return _checked(who, name, list(given) if isinstance(given, Iterator) else given)


def _checked(who: str, name: str, given: Any) -> Any:
    try:
        return _adapter(name).validate_python(given) if name in _EXPECTED else given
    except ValidationError:
        raise PluginError(f"{who} must give {_EXPECTED[name][1]} in `{name}`.", f"It gave {given!r:.200}") from None


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_EXPECTED[name][0])


@contextmanager
def _blaming(who: str, where: str, *passing: type[Exception]) -> Iterator[None]:
    explained: tuple[type[Exception], ...] = (TrothError, *passing)
    try:
        yield
    except explained:
        raise
    except (Exception, SystemExit) as error:  # an exit with status 0 would pass for a clean audit
        last = traceback.extract_tb(error.__traceback__)[-1]
        detail = f"{Path(last.filename).name}:{last.lineno}: {type(error).__name__}: {error}"
        raise PluginError(f"{who} raised {type(error).__name__} in {where}.", detail) from None
