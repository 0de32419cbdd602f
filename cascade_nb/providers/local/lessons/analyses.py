"""The worked examples for `run_python` on frames. Most stop at the code, which is the hard part.

All work on a copy with the same name, one step to a line, and print each value under a label. The
model then repeats their idioms, and code that is run again starts from the user's own rows.
"""

from textwrap import dedent

from cascade_nb.providers.local.known_tools import PYTHON_TOOL
from cascade_nb.providers.local.lessons.parts import RADIUM, Lesson, step, tool
from cascade_nb.providers.local.turns import Turn


def _on(name: str, columns: str, *turns: Turn) -> Lesson:
    about = f"{name}: pandas DataFrame with columns {columns}"
    return Lesson([tool(PYTHON_TOOL, about, "code")], list(turns))


def _asked(question: str, code: str, result: str = "", answer: str = "") -> Turn:
    return Turn(question, [step("", PYTHON_TOOL, result, code=dedent(code).strip())], answer)


_STAFF = _on(
    "staff",
    "'team' text, 'age', 'pay', 'bonus'",
    _asked(
        "How many in sales are over 50? (team = 'Sales')",
        """
        rows = staff.copy()
        rows = rows[(rows['team'] == 'Sales') & (rows['age'] > 50)]
        print('count:', len(rows))
        """,
        "count: 14",
        "14 people in Sales are over 50.",
    ),
    RADIUM,
    _asked(
        "Plot how pay is spread.",
        "staff['pay'].plot.hist(title='Pay')",
    ),
    _asked(
        "Add a column for pay plus bonus.",
        """
        staff['income'] = staff['pay'] + staff['bonus']
        print('columns:', list(staff.columns))
        """,
    ),
    _asked(
        "Of the people aged 30 or 40, how many earn more than their own team's average?",
        """
        rows = staff.copy()
        rows['team_mean'] = rows.groupby('team')['pay'].transform('mean')
        rows = rows[rows['age'].isin([30, 40])]
        print('count:', (rows['pay'] > rows['team_mean']).sum())
        """,
    ),
)
_TREES = _on(
    "trees",
    "'species' text, 'park' text, 'height', 'girth'",
    _asked(
        "How many trees have no height? Give those the median height of their species. What "
        "percentage of the trees in Hyde are then under 8? (park = 'Hyde')",
        """
        rows = trees.copy()
        print('with no height:', rows['height'].isna().sum())
        typical = rows.groupby('species')['height'].transform('median')
        rows['height'] = rows['height'].fillna(typical)
        rows = rows[rows['park'] == 'Hyde']
        print('percentage under 8:', 100 * (rows['height'] < 8).mean())
        """,
        "with no height: 6\npercentage under 8: 23.5294117",
        "6 trees have no height. Then 23.53% of those in Hyde are under 8.",
    ),
    Turn(
        "How old is the average tree?",
        answer="I cannot tell, because trees has no column for age.",
        verdict="Impossible",
    ),
    _asked("What is the median of my list marks?", "print('median:', np.median(marks))"),
    _asked(
        "In which park is the girth most often missing, in percent?",
        """
        rows = trees.copy()
        rows['is_missing'] = rows['girth'].isna()
        shares = 100 * rows.groupby('park')['is_missing'].mean()
        print('highest park:', shares.idxmax())
        print('its percentage:', shares.max())
        """,
    ),
    _asked(
        "Within each species, count the heights with a z-score beyond 3.",
        """
        rows = trees.copy()
        heights = rows.groupby('species')['height']
        z = (rows['height'] - heights.transform('mean')) / heights.transform('std')
        rows['is_outlier'] = z.abs() > 3
        print('outliers:', rows.groupby('species')['is_outlier'].sum().to_dict())
        """,
    ),
)
_PARCELS = _on(
    "parcels",
    "'sent' datetime, 'depot' text, 'weight', 'fee'",
    _asked(
        "Find the outliers in weight with the IQR rule. Report how many there are, their mean "
        "fee, and the standard deviation of weight without them.",
        """
        rows = parcels.copy()
        q1, q3 = rows['weight'].quantile([0.25, 0.75])
        low, high = q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)
        is_outlier = (rows['weight'] < low) | (rows['weight'] > high)
        print('outliers:', is_outlier.sum())
        print('their mean fee:', rows[is_outlier]['fee'].mean())
        rows = rows[~is_outlier]
        print('std of weight:', rows['weight'].std())
        """,
    ),
    _asked(
        "Add up the fees by month. How much came in during the worst month?",
        """
        rows = parcels.copy()
        totals = rows.groupby(rows['sent'].dt.to_period('M'))['fee'].sum()
        print('lowest total:', totals.min())
        """,
    ),
    _asked(
        "mean fee per unit of weight for the 3 heaviest parcels of each depot",
        """
        rows = parcels.copy()
        rows['fee_per_weight'] = rows['fee'] / rows['weight']
        rows = rows.sort_values('weight', ascending=False).groupby('depot').head(3)
        print('mean fee per weight:', rows['fee_per_weight'].mean())
        """,
    ),
    Turn("Which river is the longest?", answer="The Nile is the longest river."),
    _asked("Add up the cubes from 1 to 30.", "print('sum:', sum(n**3 for n in range(1, 31)))"),
    _asked(
        "Since 5 March 2021, what share of the parcels sent on Mondays or Fridays were from "
        "Bern? (depot = 'Bern')",
        """
        rows = parcels.copy()
        rows = rows[rows['sent'] >= '2021-03-05']
        rows = rows[rows['sent'].dt.day_name().isin(['Monday', 'Friday'])]
        print('percentage from Bern:', 100 * (rows['depot'] == 'Bern').mean())
        """,
    ),
)
_POOLS = _on(
    "pools",
    "'town' text, 'opened' text, 'fill_minutes', 'visitors'",
    _asked(
        "Each pool holds 90 m3. Work out how fast each fills in m3 per hour. For pools opened "
        "after 2015, name the town with the lowest median, and give that median.",
        """
        rows = pools.copy()
        rows['rate'] = 90 / (rows['fill_minutes'] / 60)
        rows = rows[pd.to_datetime(rows['opened']).dt.year > 2015]
        medians = rows.groupby('town')['rate'].median()
        print('lowest town:', medians.idxmin())
        print('its median:', medians.min())
        """,
        "lowest town: Rome\nits median: 41.875",
        "Rome has the lowest median, at 41.88 m3 per hour.",
    ),
)
_PUPILS = _on(
    "pupils",
    "'school' text, 'age', 'score', 'absences'",
    _asked(
        "Put pupils into age bands: under 10, 10 to 14, and 15 or more. What is the mean score of "
        "each band, and how big is the gap between the best and the worst?",
        """
        rows = pupils.copy()
        edges = [-np.inf, 10, 15, np.inf]
        rows['band'] = pd.cut(rows['age'], edges, right=False, labels=['<10', '10-14', '15+'])
        means = rows.groupby('band')['score'].mean()
        print('means:', means.to_dict())
        print('gap:', means.max() - means.min())
        """,
    ),
    _asked(
        "How strongly do absences go with scores at Eton? (school = 'Eton')",
        """
        rows = pupils.copy()
        rows = rows[rows['school'] == 'Eton']
        print('correlation:', rows['absences'].corr(rows['score']))
        """,
    ),
)
_LOANS = Lesson(
    [
        tool(
            PYTHON_TOOL,
            "loans: pandas DataFrame with columns 'book_id', 'days'\n"
            "books: pandas DataFrame with columns 'book_id', 'title' text, 'genre' text",
            "code",
        )
    ],
    [
        _asked(
            "Which crime books were out for over 90 days in all? (genre = 'crime')",
            """
            rows = loans.merge(books, on='book_id')
            rows = rows[rows['genre'] == 'crime']
            totals = rows.groupby('title')['days'].sum()
            print('titles:', totals[totals > 90].index.tolist())
            """,
        )
    ],
)
_WINES = _on(
    "wines",
    "'colour' text, 'Alcohol', 'Sugar', 'price'",
    _asked(
        "Is Alcohol correlated with price among reds? Give Pearson's r and its p-value. It is "
        "significant if p is below 0.05. Prices more than 2 standard deviations from the mean "
        "are to be removed first. Round to two decimals. (colour = 'red')",
        """
        from scipy import stats
        rows = wines.copy()
        z = (rows['price'] - rows['price'].mean()) / rows['price'].std()
        rows = rows[z.abs() <= 2]
        rows = rows[rows['colour'] == 'red'].dropna(subset=['Alcohol', 'price'])
        r, p = stats.pearsonr(rows['Alcohol'], rows['price'])
        print('r:', r)
        print('p-value:', p)
        print('significant:', p < 0.05)
        """,
        "r: -0.412603\np-value: 0.00031\nsignificant: True",
        "Yes, there is a significant negative correlation: r is -0.41, with a p-value of 0.00031.",
    ),
)
ANALYSES = [_STAFF, _TREES, _PARCELS, _LOANS, _POOLS, _PUPILS, _WINES]
