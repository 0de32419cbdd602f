import pandas as pd
from support_desk import support_agent

from cascade_nb import evaluate


def test_the_agent_makes_the_right_calls():
    agent = support_agent(replay="support_replies.jsonl")
    cases = pd.read_csv("support_cases.csv")
    stubs = {"refund": "Refunded."}
    evaluate(cases, "{question}", models=agent, calls="calls", stubs=stubs).require(1.0)
