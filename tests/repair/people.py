"""Conversations for notes_app.py, which gets a person's city and dog right, and their sister and allergy wrong."""

import json
from pathlib import Path

APP = Path(__file__).with_name("notes_app.py")
FUNCTION = ("--function", f"{APP}:respond", "--judge", "contains")
PEOPLE = {
    "ada": ("Berlin", "Rex", "Nadia", "peanuts"),
    "bo": ("Lisbon", "Milo", "Ingrid", "shellfish"),
    "cy": ("Oslo", "Bruno", "Paloma", "penicillin"),
}


def person(name, *topics):
    city, dog, sister, allergy = PEOPLE[name]
    questions = {
        "city": ("Which city do I live in?", city),
        "dog": ("What is my dog called?", dog),
        "breed": ("Which breed is my dog?", "beagle"),
        "sister": ("What name does my sister go by?", sister),
        "allergy": ("What am I allergic to?", allergy),
        "unknown": ("Which planet am I from?", None),
    }
    first = [f"I live in {city}.", f"My dog is called {dog}.", "The breed of my dog is beagle."]
    first += ["My sister hates the name of her street.", "My sister forgot the name of that film."]
    second = [f"My sister is {sister}.", f"I am allergic to {allergy}."]
    return {
        "id": name,
        "sessions": [{"time": "2024-03-01", "messages": first}, {"time": "2024-04-01", "messages": second}],
        "questions": [
            {"id": topic, "question": questions[topic][0], "expected": questions[topic][1], "category": topic}
            for topic in topics
        ],
    }


def dataset(*conversations):
    Path("data.json").write_text(json.dumps(conversations), encoding="utf-8")
    return "data.json"


def events():
    """What the app has been sent."""
    return [json.loads(line) for line in Path("events.log").read_text(encoding="utf-8").splitlines()]
