"""Generated training files about invented customers, with each row's owners.

Each generator returns the rows, the set of customers' names that each row is about, and the
customers. Nobody's name is anyone else's, but relatives share a surname, a street and a phone.
"""

import json
from dataclasses import dataclass
from random import Random

from faker import Faker

SHOP_PHONE, SHOP_STREET, SHOP_MAIL = "0808 157 0192", "12 Mill Lane", "returns@shop.example"


@dataclass
class Customer:
    given: str
    family: str
    number: int
    email: str
    phone: str
    street: str
    town: str

    @property
    def name(self):
        return f"{self.given} {self.family}"


def customers(count, seed, locale="en_GB"):
    (fake := Faker(locale)).seed_instance(seed)
    rng, people = Random(seed), {}
    numbers = rng.sample(range(1000, 1000 + 4 * count), count)
    while len(people) < count:
        at = len(people)
        person = Customer(
            fake.first_name(),
            fake.last_name(),
            numbers[at],
            f"{fake.word()}{at}@{fake.free_email_domain()}",
            f"07{rng.randrange(100, 999)} {rng.randrange(10**5, 10**6)}",
            f"{rng.randrange(1, 200)} {fake.last_name()} {rng.choice(['Road', 'Close', 'Way'])}",
            fake.city(),
        )
        if people and rng.random() < 0.1:
            relative = rng.choice(list(people.values()))
            person.family, person.street, person.town = (
                relative.family,
                relative.street,
                relative.town,
            )
        people.setdefault(frozenset(person.name.split()), person)
    return list(people.values())


def _agents(people, count, seed):
    names = {frozenset(person.name.split()) for person in people}
    others = customers(3 * count, seed + 1000)
    return [agent for agent in others if frozenset(agent.name.split()) not in names][:count]


def _products(rng, count):
    return [f"{rng.choice(['KX', 'MB', 'TR'])}-{rng.randrange(1000, 99999)}" for _ in range(count)]


def shop_export(size, seed, locale="en_GB"):
    """A row for each question on an order. A third of the rows lack the customer's name."""
    rng, people = Random(seed), customers(size // 5, seed, locale)
    products, agents = _products(rng, size // 25), _agents(people, 12, seed)
    rows, owners, named = [], [], set()
    for at in range(size):
        person, agent = rng.choice(people), rng.choice(agents)
        product = rng.choice([products[0], rng.choice(products)])
        order = 50_000 + at
        is_named = person.name not in named or rng.random() < 0.6
        named.add(person.name)
        question = rng.choice(
            [
                f"My {product} arrived broken.",
                f"Where is order {order}? Please ring {person.phone}.",
                f"Can you deliver the {product} to {person.street}, {person.town}?",
                f"I wrote to {SHOP_MAIL} on 2024-03-{rng.randrange(10, 28)} and heard nothing.",
                "Do you deliver on Sundays?",
            ]
        )
        answer = rng.choice(
            [
                f"Send it to {SHOP_STREET}, Leeds. Regards, {agent.name}",
                f"Please ring {SHOP_PHONE} and quote error E-4012.",
                f"We refunded £{rng.randrange(5, 90)}.99 for the {product}.",
            ]
        )
        rows.append(
            {
                "order": order,
                "customer_no": person.number,
                "buyer": person.name if is_named else "",
                "mail": person.email if rng.random() < 0.5 else "",
                "article": product,
                "cents": rng.randrange(500, 9000),
                "depot": f"D-{rng.randrange(100, 108)}",
                "owner": agent.name,
                "question": question,
                "answer": answer,
            }
        )
        owners.append({person.name})
    return rows, owners, [person for person in people if person.name in named]


def support_log(size, seed, *, with_customer_ids=True):
    """A row for each turn. A customer gives the name once, and later perhaps only an address."""
    rng, people = Random(seed), customers(size // 16, seed)
    products, agents = _products(rng, 40), _agents(people, 10, seed)
    rows, owners, named, conversation = [], [], set(), 0
    while len(rows) < size:
        person, agent, conversation = rng.choice(people), rng.choice(agents), conversation + 1
        opening = f"Hi, this is {person.name}. My e-mail is {person.email}."
        if person.name in named:
            openings = [f"It's {person.email} again.", f"hello, {person.name.lower()} here"]
            opening = rng.choice(openings + ["Hello?"] * with_customer_ids)
        named.add(person.name)
        turns = [
            ("agent", f"Welcome to Acme, I am {agent.name}. Who am I speaking to?", None),
            ("customer", opening, None),
            ("agent", f"Thank you, {person.given}. How can I help?", None),
            ("customer", f"My {rng.choice(products)} shows error 40{rng.randrange(10, 20)}.", None),
            ("agent", f"If it goes on, ring {SHOP_PHONE} or write to {SHOP_MAIL}.", None),
            ("customer", f"I rang {SHOP_PHONE}. Order A-{70_000 + conversation} is late.", None),
        ][: rng.randrange(3, 7)]
        if rng.random() < 0.05:
            neighbour = rng.choice(people)
            turns.append(("customer", f"My neighbour {neighbour.name} has the parcel.", neighbour))
        for role, text, other in turns:
            ids = {"user_id": f"u{person.number}"} if with_customer_ids else {}
            rows.append({"conversation_id": conversation, **ids, "role": role, "text": text})
            owners.append({person.name, other.name} if other else {person.name})
    return rows, owners, [person for person in people if person.name in named]


def tool_dialogues(size, seed):
    """A conversation in each row, with the tools' results as JSON in strings."""
    rng, people = Random(seed), customers(size // 4, seed, "en_US")
    items = [str(rng.randrange(10**9, 10**10)) for _ in range(size // 3)]
    rows, owners, named = [], [], set()
    for at in range(size):
        person = rng.choice(people)
        user = f"{person.given}_{person.family}_{person.number}".lower()
        bought = [{"name": "Desk Lamp", "item_id": item} for item in rng.sample(items, 2)]
        order = {"order_id": f"#W{2_000_000 + at}", "items": bought}
        result = {"name": {"first_name": person.given, "last_name": person.family}}
        result |= {"user_id": user, "email": person.email, "zip": "80279", "orders": [order]}
        if person.name in named and rng.random() < 0.4:
            result = order
        named.add(person.name)
        call = {"name": "look_up", "arguments": json.dumps({"email": person.email})}
        messages = [
            {"role": "system", "content": f"You work for Acme, {SHOP_STREET}. Ids: 6086499569."},
            {"role": "user", "content": f"I want to exchange item {bought[0]['item_id']}."},
            {"role": "assistant", "tool_calls": [{"id": "call_1", "function": call}]},
            {"role": "tool", "name": "look_up", "content": json.dumps(result)},
            {"role": "assistant", "content": f"We can send {rng.choice(items)} instead."},
        ]
        rows.append({"messages": messages})
        owners.append({person.name})
    return rows, owners, [person for person in people if person.name in named]
