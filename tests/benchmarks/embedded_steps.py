"""Model-written chains of calls and analyses in Python, which the recipe was tuned on."""

import numpy as np
import pandas as pd
from scipy import stats

from cascade_nb import python_tool
from tests.benchmarks.embedded_questions import ANALYSIS, CHAIN, Question, highest, number
from tests.benchmarks.embedded_tuning_tables import PENGUINS


def isbn_of(title: str) -> str:
    """The ISBN of a book."""
    return {"solaris": "978-0156027601", "beloved": "978-1400033416"}[title.lower()]


def loan_status(isbn: str) -> dict:
    """Which member has a book, and its due date."""
    return {
        "978-0156027601": {"member": "M-88", "due": "3 March"},
        "978-1400033416": {"member": "M-41", "due": "19 April"},
    }[isbn]


def member_details(member: str) -> dict:
    """A member's name and home branch, by member number."""
    return {
        "M-88": {"name": "Olga Petrenko", "branch": "Quayside"},
        "M-41": {"name": "Hugo Marsh", "branch": "Northgate"},
    }[member]


def visitors_by_branch() -> dict:
    """Last month's visitors at each branch."""
    return {"Quayside": 2140, "Elm Park": 5310, "Northgate": 870}


def closing_time(branch: str) -> str:
    """When a branch closes."""
    return {"Quayside": "18:30", "Elm Park": "21:00", "Northgate": "16:15"}[branch]


def flight_of(booking: str) -> str:
    """The flight number on a booking."""
    return {"QX7P": "LH438", "ZK2M": "AF902"}[booking]


def flight_info(flight: str) -> dict:
    """A flight's destination airport and its aircraft."""
    return {
        "LH438": {"destination": "DFW", "aircraft": "A340"},
        "AF902": {"destination": "NSI", "aircraft": "B777"},
    }[flight]


def seat_count(aircraft: str) -> int:
    """The number of seats in a type of aircraft."""
    return {"A340": 279, "B777": 312}[aircraft]


def airport_delay(airport: str) -> int:
    """The present delay at an airport, in minutes."""
    return {"DFW": 45, "NSI": 20}[airport]


def _chain(text, answer, *tools):
    return Question(CHAIN, text, answer, [one.__name__ for one in tools])


TUNING_CHAINS = [
    (
        [isbn_of, loan_status, member_details, visitors_by_branch, closing_time],
        [
            _chain("When is Solaris due back?", "3(rd)? March|March 3", isbn_of, loan_status),
            _chain("When does the busiest branch close?", "21:00|9(:00)? ?PM", closing_time),
            _chain("When does member M-41's branch close?", "16:15|4:15", closing_time),
            _chain("What is the name of the person who has Beloved?", "Hugo", member_details),
        ],
    ),
    (
        [flight_of, flight_info, seat_count, airport_delay],
        [
            _chain("Where does booking ZK2M fly to?", "NSI", flight_of, flight_info),
            _chain("How many seats does flight LH438 have?", number(279), flight_info, seat_count),
            _chain("How long is the delay where AF902 lands?", number(20), airport_delay),
            _chain("How many seats has the plane for booking QX7P?", number(279), seat_count),
        ],
    ),
]


def plate_of(driver: str) -> str:
    """The number plate of a driver's van."""
    return {"noor": "KT-204", "sven": "BX-771"}[driver.lower()]


def van_position(plate: str) -> str:
    """The depot at which a van is parked."""
    return {"KT-204": "Arlon", "BX-771": "Metz"}[plate]


def manager_of(depot: str) -> dict:
    """Who runs a depot, and their phone extension."""
    return {"Arlon": {"name": "Ida", "phone": 4410}, "Metz": {"name": "Luc", "phone": 3972}}[depot]


def fuel_used() -> dict:
    """The litres that each driver used this week."""
    return {"Noor": 212, "Sven": 340}


def sample_code(site: str) -> str:
    """The code of the latest water sample from a site."""
    return {"millpond": "W-3318", "weir": "W-5027"}[site.lower().removeprefix("the ")]


def analysis(code: str) -> dict:
    """A sample's nitrate level, and the instrument that measured it."""
    return {
        "W-3318": {"nitrate": 14.6, "instrument": "IC-2"},
        "W-5027": {"nitrate": 38.1, "instrument": "UV-9"},
    }[code]


def last_calibration(instrument: str) -> dict:
    """When an instrument was last calibrated, and by whom."""
    return {
        "IC-2": {"date": "4 June", "technician": "Farida"},
        "UV-9": {"date": "27 May", "technician": "Bruno"},
    }[instrument]


def temperatures() -> dict:
    """Today's water temperature at each site."""
    return {"Millpond": 17.5, "Weir": 12.0}


TUNING_CHAINS += [
    (
        [sample_code, analysis, last_calibration, temperatures],
        [
            _chain("How much nitrate is there at Weir?", number(38.1), sample_code, analysis),
            _chain("Who calibrated the instrument used on W-3318?", "Farida", last_calibration),
            _chain("Give me the code of the sample from the warmest site.", "W-3318", temperatures),
            _chain("Which instrument tested the water from Millpond?", "IC-2", analysis),
            _chain("When was the device behind W-5027 last checked?", "27.* May|May 27", analysis),
        ],
    )
]


def timetable(student: str) -> str:
    """The course that a student has next."""
    return {"amara": "BIO-210", "jonas": "HIS-145"}[student.lower()]


def course_details(course: str) -> dict:
    """A course's lecturer and room."""
    return {
        "BIO-210": {"lecturer": "Whitlock", "room": "K12"},
        "HIS-145": {"lecturer": "Nakamura", "room": "B07"},
    }[course]


def room_capacity(room: str) -> int:
    """How many people fit in a room."""
    return {"K12": 64, "B07": 135}[room]


def office_hours(lecturer: str) -> str:
    """When a lecturer sees students."""
    return {"Whitlock": "Tuesday mornings", "Nakamura": "Friday afternoons"}[lecturer]


def pass_rates() -> dict:
    """The percentage of students who passed each course."""
    return {"BIO-210": 71, "HIS-145": 88}


TUNING_CHAINS += [
    (
        [timetable, course_details, room_capacity, office_hours, pass_rates],
        [
            _chain("Who teaches Amara's next class?", "Whitlock", timetable, course_details),
            _chain("How many can sit in the place where HIS-145 is held?", "135", room_capacity),
            _chain("Where is the course that most people fail taught?", "K12", course_details),
            _chain("When can I visit the person who runs BIO-210?", "Tuesday", office_hours),
            _chain("Which room should Jonas go to now?", "B07", timetable, course_details),
        ],
    ),
    (
        [plate_of, van_position, manager_of, fuel_used],
        [
            _chain("Where is Sven's van?", "Metz", plate_of, van_position),
            _chain("Who is in charge where KT-204 is parked?", "Ida", van_position, manager_of),
            _chain("What is the plate of whoever used the least fuel?", "KT-204", fuel_used),
            _chain("Which extension reaches the depot that has BX-771?", "3972", manager_of),
            _chain("Who manages the place where Noor left her van?", "Ida", manager_of),
        ],
    ),
]


def _analyses(answers, **frames):
    def has_all(values):
        return "".join(f"(?=.*{v if isinstance(v, str) else number(v)})" for v in values)

    questions = [Question(ANALYSIS, q, has_all(v), ["run_python"]) for q, v in answers.items()]
    return [python_tool(frames, False)], questions


def _outside_fences(values):
    low, high = values.quantile([0.25, 0.75])
    return (values < low - 1.5 * (high - low)) | (values > high + 1.5 * (high - low))


_FEMALES = PENGUINS[PENGUINS.sex == "female"]
_ADELIES = PENGUINS[PENGUINS.species == "Adelie"].dropna(subset=["body_mass_g"])
_ON_PENGUINS = _analyses(
    {
        "Using the IQR rule, how many outliers are there in the flipper length of Adelie "
        "penguins?": [r"\b(2|two)\b"],
        "Add a column for bill length divided by bill depth. What is its mean among females on "
        "Biscoe?": [
            _FEMALES.query("island == 'Biscoe'").eval("bill_length_mm / bill_depth_mm").mean()
        ],
        "What are the Pearson correlation of mass and flipper length among Adelies, and the "
        "median of their mass?": [
            stats.pearsonr(_ADELIES.body_mass_g, _ADELIES.flipper_length_mm)[0],
            _ADELIES.body_mass_g.median(),
        ],
    },
    penguins=PENGUINS,
)


def _claims():
    draw = np.random.RandomState(5)
    age, smoker = draw.randint(18, 65, 500), draw.choice(["yes", "no"], 500, p=[0.2, 0.8])
    frame = pd.DataFrame(
        {
            "age": age,
            "region": draw.choice(["north", "south", "east", "west"], 500),
            "smoker": smoker,
            "bmi": draw.normal(29, 6, 500).round(1),
            "children": draw.poisson(1.1, 500),
            "charges": (draw.lognormal(8, 0.7, 500) + 90 * age + 9000 * (smoker == "yes")).round(2),
        }
    )
    return frame.assign(bmi=frame.bmi.mask(draw.rand(500) < 0.04))


_C = _claims()
_IS_OUTLIER = _outside_fences(_C.charges)
_ON_CLAIMS = _analyses(
    {
        "Find the outliers in charges by the 1.5 IQR rule. How many are there, and what is their "
        "mean charge?": [_IS_OUTLIER.sum(), _C.charges[_IS_OUTLIER].mean()],
        "Among non-smokers over 40, which region has the highest median charges?": [
            highest(_C.query("smoker == 'no' and age > 40").groupby("region").charges.median())
        ],
        "Create a feature family_size, which is children plus one. What is the mean of charges "
        "per family member for smokers?": [
            _C.query("smoker == 'yes'").eval("charges / (children + 1)").mean()
        ],
        "Fill the missing bmi values with the median. What is the standard deviation of bmi "
        "then?": [_C.bmi.fillna(_C.bmi.median()).std()],
        "Split people into those under 30, those from 30 to 49 and those of 50 or more. Give the "
        "mean charges of each group.": [
            *_C.groupby(pd.cut(_C.age, [0, 29, 49, 99]), observed=True).charges.mean()
        ],
        "What percentage of the people with a bmi above 30 smoke?": [
            100 * (_C.query("bmi > 30").smoker == "yes").mean()
        ],
        "Remove rows whose charges are more than 2 standard deviations from the mean. What is the "
        "correlation of age and charges in the rest?": [
            _C[abs(stats.zscore(_C.charges, ddof=1)) <= 2][["age", "charges"]].corr().iloc[0, 1]
        ],
        "What is the difference between the mean charges of smokers and of non-smokers in the "
        "south?": [_C.query("region == 'south'").groupby("smoker").charges.mean().diff().iloc[1]],
    },
    claims=_C,
)
TUNING_ANALYSES = [_ON_PENGUINS, _ON_CLAIMS]
