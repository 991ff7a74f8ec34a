"""The system under test: a braid, with a channel of its own for each obligation.

Put LocalBuffer, EventState, DecayBank, MixedTrace or Transcript here to see how one mechanism fails. For your own
system, replace all this with the functions `observe(event)` and `answer(obligation, t)`.
"""

from troth.systems import Braid

system = Braid
