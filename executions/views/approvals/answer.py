"""The form that answers one callback."""

from typing import Any

from django import forms
from django.http import QueryDict

from executions import limits
from executions.auth.principal import Principal
from executions.engine import callbacks
from executions.engine.approvals import InvalidAnswer
from executions.errors import Invalid, error_object
from executions.formats import payloads
from executions.models import Callback, CallbackStatus
from executions.services import actions
from executions.views.schema_fields import JsonField, Question, questions

_MARKED = "Not approved: correct the marked fields."


def form_for(who: Principal, callback: Callback, data: QueryDict, prefix: str | None = None) -> "AnswerForm":
    """Its labels and messages come from the schema, so it is only for those who may answer."""
    callbacks.require_member(callback, who.groups)
    return AnswerForm(callback, data, prefix=prefix)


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
        hint = f"At most {limits.REASON_CHARS:,} characters."
        hint += "" if callback.approval else " If you reject, this is the error's message."
        self.fields["comment"] = forms.CharField(required=False, help_text=hint)
        if not callback.approval:
            widget = forms.TextInput(attrs={"placeholder": "Rejected"})
            self.fields["error_type"] = forms.CharField(
                label="Error type, if you reject", required=False, widget=widget
            )

    def unchecked(self) -> "AnswerForm":
        """A form that holds what was typed in this one and finds no fault with it."""
        return AnswerForm(self.callback, prefix=self.prefix, initial={field.name: field.data for field in self})

    def send(self, who: Principal, *, approve: bool, comment: str = "") -> None:
        """`comment` stands in if the form has none of its own."""
        # Said before any fault in the form, which would no longer matter. The engine decides a true race.
        if self.callback.decided_at and self.callback.status != CallbackStatus.WAITING:
            raise callbacks.already_decided(self.callback)
        (self._approve if approve else self._reject)(who, self._typed("comment") or comment)

    def _approve(self, who: Principal, comment: str) -> None:
        if not self.is_valid():
            raise Invalid(_MARKED)
        try:
            actions.succeed_callback(who, self.callback.id, self._result(), comment)
        except InvalidAnswer as refusal:
            names = {question.property or "": name for name, question in self.questions.items()}
            for place, problem in refusal.problems.items():
                if place in names:
                    self.add_error(names[place], problem)
                elif "" in names:  # one box holds the whole answer
                    self.add_error(names[""], f"{place}: {problem}")
                else:
                    raise
            raise Invalid(_MARKED) from None

    def _reject(self, who: Principal, comment: str) -> None:
        error = None
        if not self.callback.approval:
            error = error_object(self._typed("error_type") or "Rejected", comment or f"Rejected by {who.name}.")
        actions.fail_callback(who, self.callback.id, error, comment)

    def _typed(self, name: str) -> str:
        return (self[name].data or "").strip()

    def _result(self) -> str | None:
        if not self.callback.approval:
            return self._typed("result").removeprefix("\ufeff") or None
        answers = {asked.property: asked.answer(self.cleaned_data[name]) for name, asked in self.questions.items()}
        if None in answers:
            return payloads.serialize(answers[None])
        given = {name: answer for name, answer in answers.items() if answer is not payloads.ABSENT}
        return payloads.dump(given) if self.callback.approval.get("schema") is not None else None
