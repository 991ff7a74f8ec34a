"""`guards: {banned_content: ...}`. Since its second version, fixed text may hold a few answers by chance."""

from typing import override

from troth.auditors.guards.base import GuardContext
from troth.auditors.guards.version_1.banned_content import BannedContent1
from troth.auditors.scans.bans import Ban
from troth.auditors.scans.fixed_text import met_by_chance


class BannedContent(BannedContent1):
    """The text of some fields must not reach the model."""

    version = 2

    @override
    def ban(self, context: GuardContext) -> Ban:
        ban = super().ban(context)
        # A lesson's words in every prompt are what the guard is there to stop.
        taught = {phase.data for phase in context.plan.phases.values() if phase.makes_state} - {context.phase.data}
        answers = {phrase for phrase, banned in ban.whole.items() if banned.source.partition(".")[0] not in taught}
        if not context.requests or not (harmless := met_by_chance(self.prompts(context), answers)):
            return ban
        allowed = (*self.allow, *(ban.whole[phrase].text for phrase in harmless))
        return BannedContent1.ban(self.model_copy(update={"allow": allowed}), context)
