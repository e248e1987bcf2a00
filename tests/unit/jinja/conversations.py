"""Conversations of every kind, given as the variables that a chat template receives."""

import json

PROPERTIES = {
    "port": {"type": "string", "description": 'The <port> & its "name"', "enum": ["Brest", "Århus"]},
    "day": {"type": ["integer", "null"], "description": "Days ahead", "default": 0, "minimum": -1.5},
    "marks": {"type": "array", "description": "Heights", "items": {"type": "number"}, "nullable": True},
    "boat": {"type": "object", "properties": {"draft": {"type": "number"}, "Crew": {"type": "boolean"}}},
    "legs": {
        "type": "array",
        "items": {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]},
    },
    "unit": {"oneOf": [{"type": "string", "description": "A name"}, {"type": "integer"}], "default": "m"},
}
TIDES = {"type": "object", "properties": PROPERTIES, "required": ["port"]}
TOOLS = [
    {"type": "function", "function": {"name": "tide", "description": "Tide tables", "parameters": TIDES}},
    {
        "type": "function",
        "function": {"name": "now", "description": "", "parameters": {"type": "object", "properties": {}}},
    },
]
ARGUMENTS = {"port": 'Århus\'s "old"\n', "day": None, "marks": [1.0, 1e-07, 3], "boat": {"draft": 2.5, "Crew": True}}


def message(role, content, **others):
    return {"role": role, "content": content, **others}


def call(name, arguments):
    return {"id": f"{name:_<9}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(name):
    return message("tool", '{"height": 4.2}', name=name, tool_call_id=f"{name:_<9}")


def conversations():
    """Yields each conversation as a pair of its messages and its tools."""
    system = message("system", " Be brief.\n")
    question, answer = message("user", " When is high tide? é 😀\n"), message("assistant", "\nAt six. ")
    reasoned = message("assistant", "At six.", reasoning_content="\nLook it up.\n", thinking="Look it up.")
    inline = message("assistant", "<think>\nLook it up.\n</think>\n\nAt six.")
    calling = message("assistant", "", tool_calls=[call("tide", ARGUMENTS)])
    twice = reasoned | {"tool_calls": [call("tide", ARGUMENTS), call("now", {})]}
    as_text = {"role": "assistant", "tool_calls": [call("tide", json.dumps(ARGUMENTS))]}
    in_parts = [
        message(each["role"], [{"type": "text", "text": each["content"]}]) for each in (system, question, answer)
    ]
    for messages in ([], [question], [question, answer], [system, question, answer], in_parts, in_parts[1:]):
        yield messages, None
    for reply in (answer, reasoned, inline):
        yield [system, question, reply, question, reply], None
    yield [message("developer", "Be kind."), question, question, message("assistant", ""), system], None
    yield [question, answer], TOOLS
    yield [question, calling], TOOLS
    yield [system, question, calling, result("tide"), answer, question], TOOLS
    yield [question, twice, result("tide"), result("now"), reasoned], TOOLS
    yield [question, as_text, result("tide"), answer], [tool["function"] for tool in TOOLS]


def variable_sets():
    tokens = {"bos_token": "<s>", "eos_token": "</s>", "documents": None}
    options = [{"add_generation_prompt": False}, {"add_generation_prompt": True}]
    options += [{"add_generation_prompt": True, "enable_thinking": thinks} for thinks in (False, True)]
    return [
        {"messages": each, "tools": tools} | tokens | option for each, tools in conversations() for option in options
    ]
