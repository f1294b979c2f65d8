//go:build soak

package explore_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestSoakAHabitIsNoFinding(t *testing.T) {
	const (
		counted = `measurements: [{method: ObjectCount, params: {apiVersion: v1, kind: ConfigMap, namespace: tiny-1}, expect: ["created == 2"]}]`
		racing  = "- sleep: 1s\n- patch: {apiVersion: v1, kind: ConfigMap, name: answer, patch: {data: {seen: 'yes'}}}\n"
		timed   = `- measurements: [{method: ConditionLatency, action: gather}]
- settle: {process: tiny, quiet: 500ms}
measurements:
- method: ConditionLatency
  params: {apiVersion: v1, kind: ConfigMap, namespace: tiny-1, until: "true", count: 3}
- {method: APICalls, params: {process: tiny}, expect: ["calls{verb=create} == 1"]}
`
	)
	for name, c := range map[string]struct{ flags, steps, fault string }{
		"a late repair":                  {"--requeue=6s", order + settle, "failed-write"},
		"a late repair with no settle":   {"--requeue=7s", order + counted, "failed-write"},
		"steps that race ahead":          {"--requeue=6s", order + racing, "failed-write"},
		"a limit that the fault breaks":  {"--requeue=1s", order + timed, "failed-write"},
		"a timer that only a trial sees": {"--requeue=3s, --timer=2500ms", order + settle, "failed-write"},
		"a port that nobody declared":    {"'--listen=" + freeAddress(t) + "'", order + settle, "crash"},
	} {
		t.Run(name, func(t *testing.T) {
			report, _, err := exploreTiny(t, c.flags, c.steps, scenarios.ExplorePlan{Faults: []string{c.fault}, Parallel: 2})
			if err != nil {
				t.Fatal(err)
			}
			e := report.Exploration
			if report.Verdict != reports.Pass || e.Points[0].Outcomes[c.fault] != reports.Survived {
				t.Errorf("%s: %s\n%+v\n%+v", report.Verdict, report.Reason, e.Points, e.Trials)
			}
		})
	}
}

func TestSoakTheLossOfALastWriteIsFoundHoweverManyComeBefore(t *testing.T) {
	const id = "failed-write/update/configmaps/answer/1.last"
	wanted := scenarios.ExplorePlan{Only: []string{id}, Parallel: 4, Command: []string{"again"}}
	report, _, err := exploreTiny(t, "--progress", order+settle, wanted)
	if err != nil {
		t.Fatal(err)
	}
	found := report.Exploration.Findings
	if len(found) != 1 || found[0].Command != "again --only "+id || !strings.Contains(found[0].Summary, "has data.left 1, and 0 in") {
		t.Errorf("%+v\n%+v", found, report.Exploration.Trials)
	}
}

func TestSoakARollbackIsNoFindingButAPassingDuplicateIs(t *testing.T) {
	for tidies, want := range map[string]reports.Verdict{"before": reports.Pass, "after": reports.Fail} {
		t.Run(tidies, func(t *testing.T) {
			wanted := scenarios.ExplorePlan{Only: []string{"lost-reply/create/configmaps/draft-*"}, Parallel: 2}
			report, _, err := exploreTiny(t, "--draft="+tidies, order+settle, wanted)
			if err != nil {
				t.Fatal(err)
			}
			found := report.Exploration.Findings
			if report.Verdict != want || want == reports.Fail && !strings.Contains(found[0].Summary, "was created 2 times") {
				t.Errorf("%s: %s\n%+v", report.Verdict, report.Reason, report.Exploration.Trials)
			}
		})
	}
}

func TestSoakAPointThatIsNeverReachedIsAGap(t *testing.T) {
	tickets := t.TempDir()
	for i := range 3 {
		if err := os.WriteFile(filepath.Join(tickets, fmt.Sprint(i)), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	wanted := scenarios.ExplorePlan{Only: []string{"crash/create/configmaps/bonus"}, Parallel: 1}
	report, _, err := exploreTiny(t, "--tickets="+tickets, order+settle, wanted)
	if err != nil {
		t.Fatal(err)
	}
	if report.Verdict != reports.Inconclusive || !strings.Contains(report.Reason, "crash/create/configmaps/bonus/1") {
		t.Errorf("%s: %s", report.Verdict, report.Reason)
	}
}

func TestSoakASpentBudgetSaysWhatIsLeft(t *testing.T) {
	report, _, err := exploreTiny(t, "", order+settle, scenarios.ExplorePlan{Budget: time.Millisecond, Parallel: 1})
	if err != nil {
		t.Fatal(err)
	}
	// The process watches nothing, so two of the five faults cannot apply.
	if report.Verdict != reports.Inconclusive || !strings.Contains(report.Reason, "budget of 1ms is spent, and 3 of 3 cases are left") {
		t.Errorf("%s: %s", report.Verdict, report.Reason)
	}
}
