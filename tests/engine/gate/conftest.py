from grading.intent.conftest import team_shop  # noqa: F401
