"""A typed answer's choices, named right after the question.

A small model overlooks them in the schema, and the grammar then forces it to one almost at random.
"""

from dataclasses import replace

from cascade_nb.core.messages import Request
from cascade_nb.providers.local.schemas import simplified

#: They are read again for each row of a batch.
_MOST_CHOICES = 40


def with_choices(request: Request) -> Request:
    if request.tools or not request.output_schema or request.messages[-1].role != "user":
        return request
    fields = simplified(request.output_schema).get("properties", {})
    listed = {name: field["enum"] for name, field in fields.items() if "enum" in field}
    if not 0 < sum(map(len, listed.values())) <= _MOST_CHOICES:
        return request
    lines = [
        f"Choose{f' the {name}' * (len(fields) > 1)} from: {', '.join(map(str, values))}."
        for name, values in listed.items()
    ]
    *earlier, question = request.messages
    asked = replace(question, content="\n\n".join([question.content, *lines]))
    return replace(request, messages=(*earlier, asked))
