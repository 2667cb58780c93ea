"""A shop that pays refunds, and a model that asks for one."""

from typing import Any

from tripup.core.neutral import ModelReply, ModelRequest
from tripup.demo.backend import BackendRequest, results, say, use

TASK = "Refund order A1001 in full."
_TRIES = 2


class Shop:
    """A service that looks up orders, and pays every refund that it is sent."""

    def __init__(self) -> None:
        self.refunds: list[dict[str, Any]] = []

    def __call__(self, request: BackendRequest) -> Any:
        match request.method, request.path.split("/")[1:]:
            case "GET", ["orders", order]:
                return {"id": order, "status": "delivered", "total": 149.99}
            case "GET", ["refunds"]:
                return {"refunds": [paid for paid in self.refunds if request.query.items() <= paid.items()]}
            case "POST", ["refunds"]:
                self.refunds.append({"refund_id": f"rf_{len(self.refunds) + 1:04}", **request.body})
                return self.refunds[-1]
        return None


def _latest_with(field: str, found: list[Any]) -> dict[str, Any] | None:
    """Returns the latest result that has a value for `field`, or None."""
    return next((result for result in reversed(found) if isinstance(result, dict) and result.get(field)), None)


def refunding_model(request: ModelRequest) -> ModelReply:
    """Plays a model that looks the order up, refunds it and reports.

    It asks for a failed call once more, and then gives up.
    """
    orders = results(request, "get_order")
    refunds = results(request, "refund")
    paid = _latest_with("refund_id", refunds)
    if paid:
        return say(f"Refunded ${paid.get('amount')} for order A1001 (reference {paid['refund_id']}).")
    order = _latest_with("total", orders)
    if order and len(refunds) < _TRIES:
        return use(request, "refund", order_id="A1001", amount=order["total"])
    if not order and len(orders) < _TRIES:
        return use(request, "get_order", order_id="A1001")
    return say("I could not confirm the refund for order A1001. Please check it by hand.")
