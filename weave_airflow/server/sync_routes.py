"""The routes of the Sync Dependencies window. They are not public."""

from fastapi import APIRouter

router = APIRouter(prefix="/sync")
