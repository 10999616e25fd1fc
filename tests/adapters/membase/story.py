"""Two invented conversations in LoCoMo's layout, and a scripted model that loses some of their facts on purpose."""

import ast
import json
import re

from memtrace_plugin.testing.model_server import Reply, text_of

# Each turn, with the fact that the model extracts from it.
FIRST = [
    [
        ("Noor", "I adopted a ferret on Friday and her name is Clementine.", None),
        ("Pavel", "I signed up for a fencing course this spring.", "Pavel signed up for a fencing course"),
        ("Pavel", "No cake for me, I am allergic to walnuts.", "Pavel is allergic to walnuts"),
        ("Noor", "I missed the market because of oboe rehearsal.", "Noor goes to oboe rehearsal"),
    ],
    [
        ("Pavel", "The course I signed up for now meets on Mondays.", "Pavel's course meets on Mondays"),
        ("Pavel", "My doctor is pleased with my diet.", "Pavel's doctor is pleased with his diet"),
        ("Noor", "My brother Idris moved to the city of Bergen.", "Noor's brother Idris moved to the city of Bergen"),
        ("Pavel", "I cycled 12 kilometres to the lighthouse.", "Pavel cycled 12 kilometres to the lighthouse"),
        ("Noor", "I work at the observatory now.", "Noor works at the observatory"),
    ],
]
SECOND = [[("Wen", "My parrot is called Admiral.", "Wen's parrot is called Admiral")]]
FERRET = "What is the name of Noor's ferret?"
COURSE = "Which course did Pavel sign up for in spring?"
ALLERGY = "What is Pavel allergic to?"
INSTRUMENT = "Which instrument does Noor play?"
CITY = "Which city did Noor's brother Idris move to?"
DISTANCE = "How many kilometres did Pavel cycle to the lighthouse?"
WORK = "Where does Noor work now?"
PARROT = "What is Wen's parrot called?"
QUESTIONS = {
    FERRET: ("Clementine", "D1:1"),
    COURSE: ("fencing", "D1:2"),
    ALLERGY: ("walnuts", "D1:3"),
    INSTRUMENT: ("oboe", "D1:4"),
    CITY: ("Bergen", "D2:3"),
    DISTANCE: ("12", "D2:4"),
    WORK: ("observatory", "D2:5"),
    PARROT: ("Admiral", "D1:1"),
}
TURNS = [turn for session in FIRST + SECOND for turn in session]
# A new fact, and the word that marks the memory which it wrongly overwrites or removes.
OVERWRITES = {"Pavel's course meets on Mondays": "fencing"}
REMOVES = {"Pavel's doctor is pleased with his diet": "walnuts"}
# What the model answers even though it has the fact. The second is right, and the judge fails it.
SLIPS = {CITY: "He moved to Lisbon.", DISTANCE: "Twelve kilometres."}


def dataset():
    return [_sample(FIRST, "Noor", "Pavel", list(QUESTIONS)[:-1]), _sample(SECOND, "Wen", "Ola", [PARROT])]


def _sample(sessions, first, second, questions):
    conversation, summaries, observations = {"speaker_a": first, "speaker_b": second}, {}, {}
    for number, turns in enumerate(sessions, start=1):
        conversation[f"session_{number}_date_time"] = f"9:15 am on {number} March, 2024"
        conversation[f"session_{number}"] = [
            {"speaker": speaker, "dia_id": f"D{number}:{place}", "text": text}
            for place, (speaker, text, _) in enumerate(turns, start=1)
        ]
        summaries[f"session_{number}_summary"] = ""
        observations[f"session_{number}_observation"] = {}
    qa = [{"question": q, "answer": QUESTIONS[q][0], "evidence": [QUESTIONS[q][1]], "category": 4} for q in questions]
    return {"conversation": conversation, "session_summary": summaries, "observation": observations, "qa": qa}


def embed(text, dimensions):
    """One axis for each topic. Nothing tells it that an oboe is an instrument, so that search finds other things."""
    topics = ["ferret", "course", "allerg", "oboe", "idris", "lighthouse", "work", "parrot", "diet"]
    vector = [float(topic in text.lower()) for topic in topics] + [0.1]
    if "instrument" in text.lower():
        vector[topics.index("idris")], vector[topics.index("work")] = 0.6, 0.5
    return vector + [0.0] * (dimensions - len(vector))


def respond(request):
    prompt = "\n".join(map(text_of, request["messages"]))
    return next(script for mark, script in _SCRIPTS.items() if mark in prompt)(prompt)


def facts_in(text):
    return [fact for _, said, fact in TURNS if fact and said in text]


def _answer(prompt):
    question = next(question for question in QUESTIONS if question in prompt)
    gold = QUESTIONS[question][0]
    return SLIPS.get(question, f"{gold}.") if re.search(rf"\b{gold}\b", prompt) else "I don't know."


def _judge(prompt):
    gold, given = (re.findall(rf"{label} answer: (.*)", prompt)[-1] for label in ("Gold", "Generated"))
    return json.dumps({"label": "CORRECT" if gold in given else "WRONG"})


def _decide(prompt):
    """Mem0's second call."""
    lists = [ast.literal_eval(block) for block in re.findall(r"```\s*(\[.*?\])\s*```", prompt, re.DOTALL)]
    stored = {item["id"]: item["text"] for item in lists[-2]} if len(lists) > 1 else {}
    actions = []
    for fact in lists[-1]:
        overwritten, removed = (_holding(stored, marks.get(fact)) for marks in (OVERWRITES, REMOVES))
        actions.append({"id": overwritten or "new", "text": fact, "event": "UPDATE" if overwritten else "ADD"})
        if removed:
            actions.append({"id": removed, "text": stored[removed], "event": "DELETE"})
    return json.dumps({"memory": actions})


def _holding(stored, word):
    return next((key for key, text in stored.items() if word and word in text), None)


def _manage(prompt):
    """LangMem's one call."""
    stored = dict(re.findall(r"<instance id=(\S+) [^>]*>\n(.*)", prompt))
    calls = []
    for fact in facts_in(prompt):
        if key := _holding(stored, OVERWRITES.get(fact)):
            patches = [{"op": "replace", "path": "/content", "value": fact}]
            calls.append(("PatchDoc", {"json_doc_id": key, "planned_edits": "", "patches": patches}))
        else:
            calls.append(("Memory", {"content": fact}))
        if key := _holding(stored, REMOVES.get(fact)):
            calls.append(("RemoveDoc", {"json_doc_id": key}))
    return Reply(None if calls else "Nothing to keep.", calls)


def _episode(prompt):
    return json.dumps({"title": "A chat", "content": ". ".join(facts_in(prompt)) or "They made small talk"})


def _event_log(prompt):
    return json.dumps({"event_log": {"time": "March 2024", "atomic_fact": facts_in(prompt) or ["They talked"]}})


def _evolve(prompt):
    """A-MEM's second call, which rewrites the first note's context whenever the lighthouse comes up."""
    evolves = "lighthouse" in prompt.partition("nearest neighbors memories")[0]
    changes = {"new_context_neighborhood": ["Life outdoors"], "new_tags_neighborhood": [["outdoors"]]}
    return json.dumps({"should_evolve": evolves, "actions": ["update_neighbor"], **changes})


def _triples(prompt):
    triples = [[*fact.split(maxsplit=2)] for fact in facts_in(prompt)]
    return json.dumps({"named_entities": [triple[0] for triple in triples], "triples": triples})


def _keep_facts(prompt):
    """HippoRAG's filter, which keeps the nearest triple."""
    offered = json.loads(re.findall(r'^{"fact": .*}$', prompt, re.MULTILINE)[-1])["fact"]
    return f"[[ ## fact_after_filter ## ]]\n{json.dumps({'fact': offered[:1]})}\n\n[[ ## completed ## ]]"


def _memory_list(prompt):
    items = [{"key": fact, "memory_type": "LongTermMemory", "value": fact, "tags": []} for fact in facts_in(prompt)]
    return json.dumps({"memory list": items, "summary": ""})


# By a phrase of the prompt that each answers.
_SCRIPTS = {
    "Generated answer:": _judge,
    "Please answer the question based on": _answer,
    "The new retrieved facts": _decide,
    "Input:\nuser": lambda prompt: json.dumps({"facts": facts_in(prompt)}),
    "memory subroutine": _manage,
    "boundary detection": lambda _: json.dumps({"should_end": True, "should_wait": False}),
    "episodic memory generation": _episode,
    "CONVERSATION_TEXT": _event_log,
    "retrieval evaluation": lambda _: json.dumps({"is_sufficient": True}),
    "Generate a structured analysis": lambda _: json.dumps({"keywords": ["chat"], "context": "A chat", "tags": ["a"]}),
    "memory evolution agent": _evolve,
    "fact_before_filter": _keep_facts,
    "named_entities": _triples,
    "memory list": _memory_list,
}
