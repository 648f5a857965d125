"""A small shop: the example set of tools. Each public function is one, and `STATE` is what they are graded on."""

import random
from typing import Any, Literal

STATE: dict[str, dict[int, dict[str, Any]]] = {}
_NAMES = "ada ben cleo dev eli fay gus hana ivo jun kai lena mo nia omar pia raj sol tess uma vik wen yara zed"
_THINGS = "lamp desk chair mug rug vase clock shelf stool mirror kettle towel"
_COLOURS = "red blue green black white grey"
_CITIES = "Oslo Lima Cairo Delhi Paris Quito Accra Hanoi Perth Porto Turin Osaka"


def reset(rng: random.Random) -> None:
    """Each problem has a shop of its own, so an id must be looked up and cannot be learned."""
    ids, cities = iter(rng.sample(range(10, 100), 20)), _CITIES.split()
    customers = {
        (number := next(ids)): {"customer_id": number, "email": f"{name}@example.com", "city": rng.choice(cities)}
        for name in rng.sample(_NAMES.split(), 5)
    }
    products = {
        (number := next(ids)): {"product_id": number, "title": f"{rng.choice(_COLOURS.split())} {thing}"}
        | {"price": rng.randint(5, 95), "stock": rng.randint(5, 40)}
        for thing in rng.sample(_THINGS.split(), 5)
    }
    orders = {
        (number := next(ids)): {"order_id": number, "customer_id": buyer, "product_id": rng.choice(list(products))}
        | {"quantity": rng.randint(1, 9), "status": "open"}
        for buyer in [*customers, *rng.sample(list(customers), 3)]
    }
    STATE.update(customers=customers, products=products, orders=orders)


def find_customer(email: str) -> dict:
    """Find a customer."""
    return _only(_search("customers", "email", email), "customer_id", "city")


def find_product(title: str) -> dict:
    """Find a product."""
    return _only(_search("products", "title", title), "product_id", "price", "stock")


def latest_order(customer_id: int) -> dict:
    """Find a customer's latest order."""
    return _only(_search("orders", "customer_id", customer_id), "order_id")


def get_order(order_id: int) -> dict:
    """Show an order."""
    return _only(_search("orders", "order_id", order_id), "product_id", "quantity")


def place_order(customer_id: int, product_id: int, quantity: int) -> dict:
    """Place an order."""
    _search("customers", "customer_id", customer_id)
    if not 0 < quantity <= (product := _search("products", "product_id", product_id))["stock"]:
        raise ValueError("that many are not in stock")
    product["stock"] -= quantity
    order = {"order_id": max(STATE["orders"]) + 1, "customer_id": customer_id, "product_id": product_id}
    STATE["orders"][order["order_id"]] = order | {"quantity": quantity, "status": "open"}
    return _only(order, "order_id")


def cancel_order(order_id: int) -> None:
    """Cancel an order."""
    _open_order(order_id)["status"] = "cancelled"


def ship_order(order_id: int, carrier: Literal["post", "courier", "freight"]) -> None:
    """Ship an order."""
    _open_order(order_id).update(status="shipped", carrier=carrier)


def move_customer(customer_id: int, city: str) -> None:
    """Change a customer's city."""
    _search("customers", "customer_id", customer_id)["city"] = city


def set_price(product_id: int, price: int) -> None:
    """Set a product's price."""
    _search("products", "product_id", product_id)["price"] = price


def _search(table: str, key: str, value: object) -> dict[str, Any]:
    if not (found := [row for row in STATE[table].values() if row[key] == value]):
        raise ValueError(f"no such {key}")
    return found[-1]


def _open_order(order_id: int) -> dict[str, Any]:
    if (order := _search("orders", "order_id", order_id))["status"] != "open":
        raise ValueError(f"the order is {order['status']}")
    return order


def _only(row: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: row[key] for key in keys}
