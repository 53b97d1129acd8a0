"""Classes that handlers in these tests annotate their events with."""

from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel, Field


class Plan(Enum):
    BASIC = "basic"
    PRO = "pro"


@dataclass
class Line:
    sku: str
    price: Decimal


@dataclass
class Order:
    total: Decimal
    lines: list[Line] = field(default_factory=list)
    weight: float = 1.5
    placed: datetime | None = None
    extra: dict[str, Any] = field(default_factory=dict)


class Customer(BaseModel):
    id: int = Field(gt=0)
    email: str | None = None


class Subscription(BaseModel):
    customer: Customer
    price: Decimal = Field(gt=0, decimal_places=2, description="Each month, in euros.")
    plan: Plan = Plan.BASIC
    renews_on: date | None = Field(None, alias="renewsOn")
    newsletter: bool | None = None
    trial: bool = True
    tags: list[str] = []
