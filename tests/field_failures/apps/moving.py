"""Two users of Mem0 1.x. Ada moves. Ben's index measures distance, and the app sets a threshold."""

import json
import sys

from qdrant_client.models import Distance, VectorParams
from quick_start import QuickStart

url, config, story = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
app = QuickStart(url, config)
if story == "ada":
    app.tell("I live in Paris.")
    app.tell("I live in Berlin.")
    print(app.ask("Where do I live?"))
else:
    store = app.memory.vector_store
    store.client.delete_collection(store.collection_name)
    store.client.create_collection(store.collection_name, VectorParams(size=256, distance=Distance.EUCLID))
    app.tell("I live in Berlin.", user_id="ben")
    app.tell("My cat is grey.", user_id="ben")
    print(app.ask("Where do I live?", {"user_id": "ben"}, threshold=1.2))
