import json

from memtrace_plugin.attribution.model.recorded_call import RecordedCall


def call(*contents, question=""):
    return RecordedCall({"messages": [{"role": "user", "content": content} for content in contents]}, question)


def contents(edited):
    return [message["content"] for message in edited.request["messages"]]


def test_a_text_is_swapped_inside_json():
    edited = call(json.dumps({"memory": 'She said "柏林"'})).swapped('She said "柏林"', 'She said "巴黎"')
    assert json.loads(contents(edited)[0]) == {"memory": 'She said "巴黎"'}


def test_the_question_is_never_edited():
    edited = call("- likes tea\nIs it true that Ada likes tea?", question="Is it true that Ada likes tea?")
    assert contents(edited.without(["likes tea"])) == ["Is it true that Ada likes tea?"]


def test_a_line_with_no_memories_to_follow_goes_into_the_one_system_message():
    assert call("Where?").with_line("Berlin").request["messages"][0] == {"role": "system", "content": "Berlin"}
    assert contents(call("Where?").with_line("Berlin").with_line("Paris")) == ["Berlin\n\nParis", "Where?"]


def test_a_link_to_an_image_is_not_sent_again(serve):
    server = serve(["ok"])
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": f"{server.url}/a.png"}}]
    call(parts).answer(server.client(), 0)
    assert server.requests[0]["messages"][0]["content"] == "Look\n[attachment]"
