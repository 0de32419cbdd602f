"""An invented shop's support agent."""

from cascade_nb import Agent, tool

ORDERS = {41: "delivered on Monday", 42: "in the post", 43: "not yet packed"}


@tool
def order_status(order: int) -> str:
    """Say where an order is."""
    return ORDERS[order]


@tool
def return_policy() -> str:
    """The shop's rules for returns."""
    return "Goods can be returned within 30 days."


@tool(approval=True)
def refund(order: int) -> str:
    """Pay the customer back for an order."""
    raise RuntimeError("This would move real money.")


def support_agent(replay=True):
    return Agent(tools=[order_status, return_policy, refund], replay=replay)
