"""The worked examples for a user's own tools, some of whose calls depend on others."""

from cascade_nb.providers.local.lessons.parts import RADIUM, Lesson, step, tool
from cascade_nb.providers.local.turns import Turn

CHAINS = Lesson(
    [
        tool("ship", "A ship's captain and year.", "hull_id"),
        tool("tonnages", "The weight of each ship, in tons."),
        tool("find_hull", "A ship's hull id.", "name"),
    ],
    [
        RADIUM,
        Turn(
            "Who commands Tern?",
            [
                step(
                    "Given: the name Tern, but ship takes a hull id.\nNeed: first its hull id.",
                    "find_hull",
                    "B52",
                    name="Tern",
                ),
                step(
                    "Have: its hull id is B52, but not who commands it.\nNeed: the captain of B52.",
                    "ship",
                    '{"captain": "Moss", "year": 1991}',
                    hull_id="B52",
                ),
            ],
            "Moss commands Tern.",
            "Have: the captain is Moss.",
        ),
        Turn("Repaint B52.", answer="I cannot, because no tool does that.", verdict="Impossible"),
        Turn(
            "Is A17 older than 1980?",
            [
                step(
                    "Given: the hull id A17.\nNeed: its year.",
                    "ship",
                    '{"captain": "Ito", "year": 1975}',
                    hull_id="A17",
                )
            ],
            "Yes, A17 is from 1975.",
            "Have: its year is 1975.",
        ),
        Turn("Put 'dog' into French.", answer="Chien."),
        Turn(
            "What is the id of the lightest ship?",
            [
                step(
                    "Given: no name, so I must not guess one.\nNeed: first which ship is lightest.",
                    "tonnages",
                    '{"Tern": 730, "Skua": 288}',
                ),
                step(
                    "Have: the lightest is Skua, but not its id.\nNeed: the id of Skua.",
                    "find_hull",
                    "F90",
                    name="Skua",
                ),
            ],
            "The lightest ship is Skua, at 288 tons, and its id is F90.",
            "Have: its id is F90.",
        ),
    ],
)
