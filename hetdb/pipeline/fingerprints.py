"""Hashes each stage's code and inputs, to find the plates whose stored rows are stale."""

from collections import defaultdict
from collections.abc import Sequence

from hetdb.pipeline.stage import Stage, StageInput
from hetdb.pipeline.stage_code import StageCodeHasher
from hetdb.settings import Settings
from hetdb.source_code import compute_digest
from hetdb.store.statements import Connection

# The `plate` under which a screen-wide stage records its fingerprint.
SCREEN_WIDE_KEY = ""
# Precedes a stage's name in `stage_runs`, for the rows that have moved to the schema `stale`.
WITHDRAWN_PREFIX = "stale."


class Fingerprints:
    """The fingerprints of one pass through `stages`. Each input is read when first needed."""

    def __init__(self, con: Connection, settings: Settings, stages: Sequence[Stage]) -> None:
        self._con = con
        self._settings = settings
        self._setting_entries = list(settings.iterate_entries())
        self._code_hasher = StageCodeHasher(settings, stages)
        self._digests_by_input: dict[StageInput, dict[str, str]] = {}
        rows = con.execute("select plate, fingerprint from plate_inputs").fetchall()
        self._plate_fingerprints: dict[str, str] = dict(rows)
        self._stored_by_stage = defaultdict[str, dict[str, str]](dict)
        rows = con.execute("select stage, plate, fingerprint from stage_runs").fetchall()
        for stage_name, plate, fingerprint in rows:
            self._stored_by_stage[stage_name][plate] = fingerprint

    def compute_expected(self, stage: Stage) -> dict[str, str]:
        """Return the current fingerprints of `stage`, by plate or under `SCREEN_WIDE_KEY`."""
        if not stage.is_enabled(self._settings):
            return {}
        code_hash = self._code_hasher.hash_stage(stage)
        input_digests = [self._hash_input(stage_input) for stage_input in stage.inputs]
        settings = [
            (name, value)
            for name, value, _, affects_verdicts in self._setting_entries
            if affects_verdicts or {name, name.partition(".")[0]} & set(stage.settings)
        ]
        if not stage.per_plate:
            all_digests = [sorted(digests.items()) for digests in input_digests]
            return {SCREEN_WIDE_KEY: compute_digest(code_hash, settings, all_digests)}
        shared_digest = compute_digest(
            code_hash, settings, [digests.get(SCREEN_WIDE_KEY) for digests in input_digests]
        )
        return {
            plate: compute_digest(
                shared_digest, plate_digest, [digests.get(plate) for digests in input_digests]
            )
            for plate, plate_digest in self._plate_fingerprints.items()
        }

    def get_stored(self, stage: Stage) -> dict[str, str]:
        """Return the fingerprints that were stored for `stage` when this pass began."""
        return self._stored_by_stage[stage.name]

    def get_withdrawn(self, stage: Stage) -> dict[str, str]:
        """Return the fingerprints of the withdrawn rows of `stage` when this pass began."""
        return self._stored_by_stage[WITHDRAWN_PREFIX + stage.name]

    def _hash_input(self, stage_input: StageInput) -> dict[str, str]:
        if stage_input not in self._digests_by_input:
            facts_by_plate = defaultdict(list)
            for plate, fact in self._con.execute(stage_input.query).fetchall():
                if stage_input.includes_cells:
                    plate_digest = self._plate_fingerprints.get(plate)
                    facts_by_plate[SCREEN_WIDE_KEY].append(f"{fact}|{plate_digest}")
                else:
                    facts_by_plate[plate or SCREEN_WIDE_KEY].append(str(fact))
            self._digests_by_input[stage_input] = {
                key: compute_digest(sorted(facts)) for key, facts in facts_by_plate.items()
            }
        return self._digests_by_input[stage_input]


def find_stale_stages(con: Connection, settings: Settings, stages: Sequence[Stage]) -> list[str]:
    """Return the names of the `stages` whose stored fingerprints differ from the current ones.

    As in `run_stages`, `stages` must begin with the pipeline's first stage.
    """
    fingerprints = Fingerprints(con, settings, stages)
    return [
        stage.name
        for stage in stages
        if fingerprints.compute_expected(stage) != fingerprints.get_stored(stage)
    ]
