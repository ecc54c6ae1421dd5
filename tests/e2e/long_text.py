"""A text of more than 2,000 SmolLM2 tokens that a model cannot predict by copying."""

import random

_OPENING = """\
The ferry to Harrow Island leaves at ten past six, and in winter it is still dark when the ramp \
comes up. Marta Okonjo has worked the crossing for nineteen years. She keeps a ledger of \
everything that goes aboard, partly because the harbour office requires it, and partly because \
she does not trust the tablet they gave her, which dies whenever the temperature falls below four \
degrees. "Paper has never asked me for a password," she says.

The island has two hundred residents, one school and no petrol station. Whatever is eaten, burned \
or built there must first sit on her deck for fifty minutes. A heavy load has to be balanced with \
care: a lorry of gravel on the port side is answered by cattle feed to starboard, and the \
passengers, who weigh little but move about, are encouraged to stay near the tea urn. When the \
wind is from the north-east, the captain takes the long way round the sandbank, which costs a \
quarter of an hour and about thirty litres of diesel.

Last spring a pupil at the school wrote a program to check her sums:

    def total_weight(entries):
        return sum(entry.kilograms for entry in entries if not entry.cancelled)

It found one mistake in eleven volumes, and that turned out to be a smudge. Here is a part of the \
ledger for the month in question.
"""

_CLOSING = """\
Nobody reads these pages from one year to the next, and Marta knows it. Yet when the old pier was \
condemned, it was her ledger that showed how much timber had gone into the repairs, and who had \
paid for it. The council's own records had been lost in a change of software. An engineer from the \
mainland spent three days in the wheelhouse with a magnifying glass, was sick twice, and left with \
enough evidence to settle the matter out of court.

She will retire in October. Her successor, a quiet man who used to repair bicycles, has already \
been shown where the pencils are kept. Asked whether he means to go on with the books, he looks at \
the tablet, then at the thermometer by the door, and says that he probably will. The ferry to \
Harrow Island will leave at ten past six as it always has, with the gravel on one side and the \
cattle feed on the other, and somebody will write it down.
"""

_SENDERS = ("The baker", "Dr Lindqvist", "A roofer", "The school", "Mrs Achebe", "The lighthouse")
_VERBS = ("sent", "ordered", "returned", "paid for", "collected", "complained about")
_GOODS = ("flour", "slate", "coal", "rope", "apples", "paint", "library books", "wet sand", "nails")
_REMARKS = (
    "in thick fog",
    "before dawn",
    "on credit",
    "by mistake",
    "as usual",
    "despite the gale",
)
_ENTRIES = 86


def long_text() -> str:
    draw = random.Random(0)
    ledger = "".join(
        f"Day {1 + entry // 3}: {draw.choice(_SENDERS)} {draw.choice(_VERBS)} "
        f"{draw.randrange(2, 900)} kg of {draw.choice(_GOODS)} {draw.choice(_REMARKS)}.\n"
        for entry in range(_ENTRIES)
    )
    return f"{_OPENING}\n{ledger}\n{_CLOSING}"
