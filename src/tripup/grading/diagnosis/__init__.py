"""Why a trial went wrong. Pure, like the checks that it builds on."""
