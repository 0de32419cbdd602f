"""The worked examples for a user's own tools: one call, several, a chain, and none."""

from cascade_nb.providers.local.lessons.parts import RADIUM, Lesson, step, together, tool
from cascade_nb.providers.local.turns import Turn

CHAINS = Lesson(
    [
        tool("ship", "A ship's captain and year.", "hull_id"),
        tool("tonnages", "The weight of each ship, in tons."),
        tool("find_hull", "A ship's hull id.", "name"),
        tool(
            "berth",
            "Book a berth.",
            "hull_id",
            quay={"enum": ["north", "south"]},
            nights={"type": "integer"},
            power={"type": "boolean"},
        ),
    ],
    [
        RADIUM,
        Turn(
            "Who commands Tern?",
            [
                step("Need: first its hull id.", "find_hull", "B52", name="Tern"),
                step(
                    "Need: the captain of B52.",
                    "ship",
                    '{"captain": "Moss", "year": 1991}',
                    hull_id="B52",
                ),
            ],
            "Moss commands Tern.",
        ),
        Turn("Repaint B52.", answer="I cannot, because no tool does that.", verdict="Impossible"),
        Turn(
            "Get the ids of Auk, Puffin and Gull.",
            [
                together(
                    step("", "find_hull", "A17", name="Auk"),
                    step("", "find_hull", "C3", name="Puffin"),
                    step("", "find_hull", "D8", name="Gull"),
                )
            ],
            "Auk is A17, Puffin is C3 and Gull is D8.",
        ),
        Turn(
            "C3 is coming in for two nights. Can you put it on the south side, and fuel it?",
            [step("", "berth", "Booked.", hull_id="C3", quay="south", nights=2)],
            "C3 has a south berth. I cannot fuel it, because no tool does that.",
        ),
        Turn("What makes a ship's hull rust?", answer="Salt water and oxygen do."),
        Turn(
            "What is the id of the lightest ship?",
            [
                step("Need: first which ship is lightest.", "tonnages", '{"Tern": 73, "Skua": 28}'),
                step("Need: the id of Skua.", "find_hull", "F90", name="Skua"),
            ],
            "The lightest ship is Skua, and its id is F90.",
        ),
        Turn(
            "How fast is A17?",
            answer="I cannot tell, because no tool gives a speed.",
            verdict="Need: its speed.\nImpossible",
        ),
        Turn(
            "Get the year of my ship.",
            answer="I cannot, because you have not said which ship.",
            verdict="Need: first its name.\nImpossible",
        ),
        Turn("Put 'dog' into French.", answer="Chien."),
        Turn("Is A17 older than 1980?", [step("", "ship", "", hull_id="A17")]),
    ],
)
