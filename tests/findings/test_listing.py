import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from airflow.jobs.job import Job
from airflow.models.dag import DagTag

from weave_airflow.airflow_io import storage
from weave_airflow.checks.catalogue import FAMILIES, RULES
from weave_airflow.findings import listing, reports
from weave_airflow.findings.listing import Query
from weave_airflow.findings.reports import NotFoundError, Reader
from weave_airflow.findings.store import findings
from weave_airflow.model.finding import Answer, Finding, Outcome, stable_id
from weave_airflow.model.verdict import About, Confidence

DAGS = ("alpha", "beta", "gamma", "hidden")
ANN = Reader("ann", frozenset(DAGS[:3]))
TASKS = ("load", "tidy")
WORDS = ("100%", "a_b", "Ledger", "slow")


def random_finding(dice, rule, dag_id):
    answer = dice.choice(list(Answer))
    confidence = dice.choice(list(Confidence)) if answer is Answer.PROBLEM else Confidence.HIGH
    text, evidence = dice.choice(WORDS), {"failed_tasks": []}
    if rule == "config.import":
        answer, confidence, text, evidence = Answer.PROBLEM, Confidence.HIGH, "It raises.", {"file": "all.py"}
    id_ = stable_id(str(dice.random()))
    return Finding(id_, answer, rule, dag_id, dice.choice((None, *TASKS)), text, confidence, *About.split(evidence))


@pytest.fixture
def stored(session, deployment):
    """Random findings. One family is overdue for "beta", and one has never reached "gamma"."""
    dice, now, outcomes = random.Random(6), datetime.now(UTC), []
    for dag_id in DAGS:
        deployment.dag(dag_id)
        deployment.insert(DagTag, dag_id=dag_id, name="odd" if dag_id in ("alpha", "hidden") else "even")
        for name, family in FAMILIES.items():
            found = tuple(random_finding(dice, rule.id, dag_id) for rule in family.rules)
            as_of = now - timedelta(days=(dag_id, name) == ("beta", "runs"))
            if (dag_id, name) != ("gamma", "order"):
                outcomes.append(Outcome(dag_id, name, as_of, TASKS, frozenset([""]), frozenset(), found))
    findings.publish(session, outcomes)


def every_page(session, query, size):
    total = listing.finding_page(session, ANN, query, 0, size).total
    pages = [listing.finding_page(session, ANN, query, start, size).findings for start in range(0, total + 1, size)]
    assert {len(page) for page in pages[:-1]} <= {size}
    return total, [finding for page in pages for finding in page]


@pytest.mark.slow
@pytest.mark.parametrize("least", ["low", "high"])
@pytest.mark.usefixtures("stored")
def test_the_pages_and_the_summary_say_what_the_whole_report_says(session, configure, least):
    configure(min_confidence=least)
    whole = reports.stored_report(session, ANN)
    summary = listing.summary(session, ANN.dag_ids(session))
    for name in ("dags", "tasks", "problems", "folded", "notices"):
        assert getattr(summary, name) == getattr(whole, name)
    for size in (7, 200):
        total, paged = every_page(session, Query(), size)
        assert total == len(whole.findings)
        # This list does not work causes out.
        assert {f.id: f for f in paged} == {f.id: replace(f, caused_by=None) for f in whole.findings}
        assert [f.tier for f in paged] == [f.tier for f in whole.findings]
    led = every_page(session, Query(by_cause=True), 50)[1]
    assert [f for f in led if f.answer == "problem"] == [f for f in whole.findings if f.answer == "problem"]
    assert len(led) == len(whole.findings)
    assert sum(len(gap.subjects) for gap in whole.gaps) == (whole.dags + whole.tasks).unchecked > 0


@pytest.mark.parametrize("seed", [1, 2])
def test_dags_that_are_only_counted_give_the_whole_reports_counts_and_pages(session, deployment, monkeypatch, seed):
    dice, now, outcomes = random.Random(seed), datetime.now(UTC), []
    deployment.insert(Job, job_type="SchedulerJob", state="failed", latest_heartbeat=now - timedelta(minutes=30))
    ages = (0, 0, 0, 60, 2000, None)  # fresh, from before the scheduler stopped, overdue, and missing
    patterns = [[dice.choice(ages) for _ in FAMILIES] for _ in range(3)] + [[age] * len(FAMILIES) for age in ages[2:]]
    for number in range(200):
        deployment.dag(dag_id := f"d{number}", tasks := TASKS[: dice.randint(1, 2)])
        covered = frozenset(dice.choice([[""], ["", *tasks]]))
        subject, reason = dice.choice(["", tasks[0]]), dice.choice(["no run of it has ended", "it is odd", None, None])
        for name, age in zip(FAMILIES, dice.choice(patterns), strict=True):
            if age is not None:
                as_of, failed = now - timedelta(minutes=age, seconds=dice.random()), dice.random() < 0.03
                its = TASKS if dice.random() < 0.02 else tasks
                unchecked = covered & {subject} if reason and name == "runs" else frozenset()
                found = [Finding(stable_id(dag_id), Answer.UNCHECKED, "runs.failed", dag_id, subject or None, reason)]
                outcomes.append(
                    Outcome(dag_id, name, as_of, its, covered, unchecked, tuple(found[: len(unchecked)]), failed)
                )
    findings.publish(session, outcomes)
    visible, read, load = [f"d{number}" for number in range(5, 200)], [], findings.load
    whole = reports.report_of(session, visible)
    monkeypatch.setattr(storage, "_MOST_LISTED", 0)
    monkeypatch.setattr(findings, "load", lambda *given, **how: read.extend(given[1]) or load(*given, **how))
    summary = listing.summary(session, visible)
    for name in ("dags", "tasks", "by_dag", "notices", "scanned_at"):
        assert getattr(summary, name) == getattr(whole, name)
    reader = Reader("ann", frozenset(visible))
    assert 0 < len(read) < len(visible) * 2 / 3
    read.clear()
    gaps = listing.gap_list(session, reader, Query(), 5)
    assert [(gap.obstacle, gap.count, gap.subjects) for gap in gaps] == [
        (gap.obstacle, gap.count, gap.subjects[:5]) for gap in whole.gaps
    ]
    assert len(gaps) == 3
    assert len(set(read)) < len(visible) * 2 / 3
    for query in (Query(), Query(family="runs")):
        read.clear()
        wanted = [each.id for each in whole.findings if each.rule.startswith(query.family or "")]
        made = [id_ for id_ in wanted if id_ not in {stable_id(dag_id) for dag_id in visible}]
        for offset in (0, dice.randrange(len(made)), len(made) - 3):
            page = listing.finding_page(session, reader, query, offset, 40)
            assert page.total == len(wanted)
            assert [each.id for each in page.findings][: len(made) - offset] == made[offset : offset + 40]
        assert len(set(read)) < len(visible) * 2 / 3


def test_a_rule_that_picks_dags_by_id_or_raises_is_counted_for_each_unscanned_dag(session, deployment, monkeypatch):
    picky = replace(RULES["runs.failed"], id="runs.picky", applies=lambda dag: dag.dag_id == "beta" and dag.tasks[0])
    monkeypatch.setitem(FAMILIES, "runs", replace(FAMILIES["runs"], rules=(*FAMILIES["runs"].rules, picky)))
    monkeypatch.setattr(reports, "_DAG_RULES", [*reports._DAG_RULES, picky])
    for dag_id in DAGS:
        deployment.dag(dag_id)
    page = listing.finding_page(session, ANN, Query(rule=picky.id), 0, 10)
    assert (page.total, [each.dag_id for each in page.findings]) == (1, ["beta"])


def test_a_dag_that_is_scanned_during_a_summary_does_not_make_others_pass(session, deployment, monkeypatch):
    for dag_id in DAGS:
        deployment.dag(dag_id)
    load, subjects = findings.load, frozenset(["", *TASKS])

    def meanwhile(session, dag_ids, **how):
        monkeypatch.setattr(findings, "load", load)
        [first], now = dag_ids, datetime.now(UTC)
        findings.publish(session, [Outcome(first, name, now, TASKS, subjects, frozenset(), ()) for name in FAMILIES])
        return load(session, dag_ids, **how)

    monkeypatch.setattr(findings, "load", meanwhile)
    dags = listing.summary(session, DAGS).dags
    assert (dags.checked, dags.unchecked) == (1, 3)


@pytest.mark.usefixtures("stored")
def test_each_filter_keeps_exactly_the_findings_that_it_names(session):
    whole = reports.stored_report(session, ANN).findings
    read = {finding.id for finding in whole[::2]}
    reports.set_read(session, ANN, read, read=True)
    filters = {
        Query(answer=Answer.UNCHECKED): lambda f: f.answer == "unchecked",
        Query(family="runs", answer=Answer.PROBLEM): lambda f: f.rule.startswith("runs.") and f.answer == "problem",
        Query(rule="order.missing"): lambda f: f.rule == "order.missing",
        Query(tag="odd"): lambda f: f.dag_id == "alpha",
        Query(dag_id="alpha"): lambda f: f.dag_id == "alpha",
        Query(unread=True): lambda f: f.id not in read,
        Query(search="%"): lambda f: "%" in f.text,
        Query(search="  lEDGER alpha"): lambda f: f.text == "Ledger" and f.dag_id == "alpha",
        Query(search=whole[5].id): lambda f: f is whole[5],
        Query(search=whole[-1].id.upper()): lambda f: f is whole[-1],
        Query(search="overdue"): lambda f: "overdue" in f.text,
        Query(search="unlike"): lambda f: "unlike" in RULES[f.rule].title,
    }
    for query, keeps in filters.items():
        expected = {finding.id for finding in whole if keeps(finding)}
        assert expected, query
        assert {finding.id for finding in every_page(session, query, 20)[1]} == expected, query


@pytest.mark.usefixtures("stored")
def test_a_hidden_dag_is_in_no_list_and_answers_like_one_that_does_not_exist(session):
    secret = reports.stored_report(session, Reader(None), "hidden").findings
    assert listing.finding_page(session, ANN, Query(search="hidden all.py"), 0, 50).total == 0
    assert {row.dag_id for row in listing.dag_page(session, ANN, Query(), 0, 50)[1]} == set(DAGS[:3])
    with pytest.raises(NotFoundError):
        listing.finding_page(session, ANN, Query(dag_id="hidden"), 0, 50)
    for finding in secret[:3]:
        with pytest.raises(NotFoundError):
            listing.one_finding(session, ANN, finding.id)


@pytest.mark.usefixtures("stored")
def test_a_reader_of_too_many_dags_to_list_in_a_query_sees_no_more(session, monkeypatch):
    def seen():
        return (
            listing.summary(session, ANN.dag_ids(session)).problems,
            listing.cause_list(session, ANN, Query()),
            listing.dag_page(session, ANN, Query(), 0, 50),
            listing.finding_page(session, ANN, Query(answer=Answer.PROBLEM), 0, 500),
            [[f.id for f in every_page(session, Query(search=word), 60)[1]] for word in ("", "slow")],
        )

    expected = seen()
    monkeypatch.setattr(storage, "_MOST_LISTED", 0)
    assert seen() == expected


def test_dags_are_listed_worst_first_and_a_link_outlives_its_finding(session, deployment):
    def publish(dag_id, *found):
        now, subject = datetime.now(UTC), frozenset([""])
        said = {name: found if name == "runs" else () for name in FAMILIES}
        findings.publish(session, [Outcome(dag_id, n, now, TASKS, subject, frozenset(), f) for n, f in said.items()])

    for dag_id in ("a_clean", "b_unscanned", "c_low", "d_high"):
        deployment.dag(dag_id)
    publish("a_clean")
    publish("c_low", Finding("1" * 16, Answer.PROBLEM, "runs.slow", "c_low", None, "Slow.", Confidence.LOW))
    publish("d_high", Finding("2" * 16, Answer.PROBLEM, "runs.slow", "d_high", None, "Slow."))
    everyone = Reader("ann")
    total, rows = listing.dag_page(session, everyone, Query(), 0, 3)
    assert (total, [row.dag_id for row in rows]) == (4, ["d_high", "c_low", "b_unscanned"])
    assert listing.one_finding(session, everyone, "2" * 16)[1]
    publish("d_high")
    finding, is_open = listing.one_finding(session, everyone, "2" * 16)
    assert (finding.text, is_open) == ("Slow.", False)
    assert listing.summary(session, everyone.dag_ids(session)).problems == 1
