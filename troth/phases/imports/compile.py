"""An import phase's place in the plan, and what can be wrong with it."""

from collections.abc import Iterator
from typing import Any, cast

from troth.contracts.expressions.table_names import ATTRIBUTES
from troth.contracts.lint.references import unknown_data
from troth.contracts.phase import PhaseCompiler
from troth.phases.imports.runs import fields_to_read
from troth.phases.imports.spec import ImportSettings
from troth.records.analysis import Column
from troth.records.canonical import digest
from troth.records.fields import Location, Problem
from troth.records.plan import PhasePlan, Plan
from troth.registry import IMPORTERS


class ImportCompiler(PhaseCompiler):
    settings_type = ImportSettings

    def facts(self, settings: ImportSettings, plan: Plan) -> dict[str, Any]:
        spec, conditions = settings.imports, plan.expand(settings.conditions)
        importer, plugin = cast(tuple[str, str | None], IMPORTERS.find(spec.format))
        reading = {
            key: value for key, value in spec.written_out().items() if key not in ("exclude", "duplicates", "ranges")
        }
        terms = digest([settings.name, reading, fields_to_read(plan, conditions, spec)])
        return {
            "description": "results that other tools declare are imported",
            "settings": settings.written_out() | {"importer": importer, "terms": terms},
            "plugin": plugin,
            "conditions": conditions,
            "columns": {
                name: Column("declared", bool(spec.items), *spec.ranges.get(name, ())) for name in spec.numbers
            },
            "items": (spec.data or settings.name) if spec.items else None,
            "waits_for": "results",
        }

    def lint(self, plan: Plan, phase: PhasePlan, at: Location) -> Iterator[Problem]:
        spec, at = phase.read(ImportSettings).imports, (*at, "import")
        yield from unknown_data(plan, filter(None, [spec.data]), (*at, "items"))
        if spec.data in plan.data and plan.data[spec.data].sealed:
            yield Problem((*at, "items"), "your own tools read these items, so they cannot be sealed. Unseal them.")
        if not spec.data and plan.analysis.sliced_fields.get(phase.name):
            yield Problem((*at, "items"), "to slice these items by a field, name a data set that lists them.")
        for name in (name for name in spec.numbers if name in ATTRIBUTES):
            yield Problem((*at, "numbers"), f'"{name}" has a meaning already. Write OTHER_NAME: {name}.')
        first: dict[str, str] = {}
        for name in phase.conditions if spec.condition is None else ():
            if (twin := first.setdefault(repr(sorted(plan.condition(name).params.items())), name)) != name:
                yield Problem(at, f"no param tells {twin} from {name}. Add `condition: FIELD`, or give them params.")
