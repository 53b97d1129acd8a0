"""Reading who someone is from the claims of an OpenID Connect provider."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Claims = Mapping[str, Any]


@dataclass(frozen=True)
class Identity:
    issuer: str
    subject: str
    email: str  # empty unless the provider has verified it
    preferred_username: str
    groups: list[str] | None  # None if the provider did not send the claim
    too_many_groups: bool = False  # Microsoft Entra ID then sends a pointer to its own API in their place


def are_complete(claims: Claims, groups_claim: str) -> bool:
    """Many providers keep the rest for their userinfo endpoint."""
    return _at(claims, groups_claim) is not None and "email" in claims and "email_verified" in claims


def identity(issuer: str, groups_claim: str, id_token: Claims, userinfo: Claims) -> Identity:
    """The ID token's word comes first."""
    sources = (id_token, userinfo)
    groups = next((value for claims in sources if (value := _at(claims, groups_claim)) is not None), None)
    # An address and the word that it is verified must come from the same place. Amazon Cognito says "true".
    verified = [claims.get("email") for claims in sources if str(claims.get("email_verified")).lower() == "true"]
    return Identity(
        issuer=issuer,
        subject=id_token["sub"],
        email=next(iter(_texts(verified)), ""),
        preferred_username=next(iter(_texts([claims.get("preferred_username") for claims in sources])), ""),
        groups=None if groups is None else _names(groups),
        too_many_groups=_at(id_token, f"_claim_names.{groups_claim}") is not None,
    )


def _at(claims: Any, path: str) -> Any:
    """A dot leads into a nested claim, unless it is part of a name, as in `https://example.com/groups`."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    deeper = (_at(value, path[len(name) + 1 :]) for name, value in claims.items() if path.startswith(f"{name}."))
    return next((value for value in deeper if value is not None), None)


def _names(value: Any) -> list[str]:
    """A list, the names in an object, or one name. Text is never split: `sales,admins` may be one group's name."""
    listed = list(value) if isinstance(value, list | Mapping) else [value]
    return sorted(set(_texts([str(item) if type(item) is int else item for item in listed])))


def _texts(values: list[Any]) -> list[str]:
    return [value for value in values if isinstance(value, str) and value and value.isprintable()]
