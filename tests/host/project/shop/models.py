from django.contrib.auth.models import AbstractUser
from django.db import models


class Staff(AbstractUser):
    email = models.EmailField(unique=True)
    USERNAME_FIELD = "email"
    REQUIRED_FIELDS = ["username"]


class Order(models.Model):
    shipped = models.BooleanField(default=False)
