"""The form that answers one callback."""

from typing import Any

from django import forms
from django.http import QueryDict

from executions.auth.principal import Principal
from executions.engine.approvals import InvalidAnswer
from executions.errors import Invalid, error_object
from executions.formats import payloads
from executions.models import Callback
from executions.services import actions
from executions.views.approvals.schema_fields import JsonField, Question, questions


class AnswerForm(forms.Form):
    """An approval has a field for each property of its schema; any other callback, a box for its result."""

    use_required_attribute = False  # a rejection needs none of the values

    def __init__(self, callback: Callback, data: QueryDict | None = None, **options: Any) -> None:
        super().__init__(data, label_suffix="", **options)
        self.callback = callback
        if callback.approval:
            asked = questions(callback.approval.get("schema"))
            self.questions = {f"value{index}": question for index, question in enumerate(asked)}
        else:
            hint = "JSON, which the handler gets if you approve. It may be empty."
            self.questions = {"result": Question(None, JsonField(label="Result", help_text=hint, required=False))}
        self.fields |= {name: question.field for name, question in self.questions.items()}
        hint = "" if callback.approval else "If you reject, this is the error's message."
        self.fields["comment"] = forms.CharField(required=False, help_text=hint)
        if not callback.approval:
            widget = forms.TextInput(attrs={"placeholder": "Rejected"})
            self.fields["error_type"] = forms.CharField(
                label="Error type, if you reject", required=False, widget=widget
            )

    def unchecked(self) -> "AnswerForm":
        """A form that holds what was typed in this one and finds no fault with it."""
        return AnswerForm(self.callback, prefix=self.prefix, initial={field.name: field.data for field in self})

    def approve(self, who: Principal, comment: str = "") -> None:
        """`comment` stands in if the form has none of its own."""
        if not self.is_valid():
            raise Invalid("Not approved: correct the marked fields.")
        try:
            actions.succeed_callback(who, self.callback.id, self._result(), self._typed("comment") or comment)
        except InvalidAnswer as refusal:
            names = {question.key or "": name for name, question in self.questions.items()}
            if not refusal.problems.keys() <= names.keys():
                raise
            for key, problem in refusal.problems.items():
                self.add_error(names[key], f"{problem}.")
            raise Invalid("Not approved: correct the marked fields.") from None

    def reject(self, who: Principal, comment: str = "") -> None:
        comment, error = self._typed("comment") or comment, None
        if not self.callback.approval:
            error = error_object(self._typed("error_type") or "Rejected", comment or f"Rejected by {who.name}.")
        actions.fail_callback(who, self.callback.id, error, comment)

    def _typed(self, name: str) -> str:
        return (self[name].data or "").strip()

    def _result(self) -> str | None:
        if not self.callback.approval:
            return self._typed("result").removeprefix("\ufeff") or None
        answers = {question.key: question.answer(self.cleaned_data[name]) for name, question in self.questions.items()}
        if None in answers:
            return payloads.serialize(answers[None])
        given = {key: answer for key, answer in answers.items() if answer is not payloads.ABSENT}
        return payloads.dump(given) if self.callback.approval.get("schema") is not None else None
