//go:build unix

package runner_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func TestAProcessThatExitsEndsTheRun(t *testing.T) {
	b := newBench(t)
	b.options.ReportDir = filepath.Join(b.dir, "report")
	report := b.run(head+`steps:
- process: {name: brief, command: [sh, -c, 'echo last words; until [ -e go ]; do sleep 0.05; done; exit 3']}
- exec: {command: touch go}
- sleep: 1h
`, reports.Fail, "process brief, replica 0, exited (exit status 3)", "process-brief-0.log")
	log, err := os.ReadFile(filepath.Join(b.options.ReportDir, report.Steps[0].Output))
	b.must(err)
	b.mentions(string(log), "last words")
}

func TestAProcessThatIsNeverReadyFailsItsStep(t *testing.T) {
	newBench(t).run(head+`steps:
- process: {name: deaf, command: [sleep, 600], ports: [health], ready: {port: health, timeout: 100ms}}
- sleep: 1h
`, reports.Fail, "process deaf, replica 0, was not ready after 100ms")
}

func TestRestartsAreCountedAndChildrenMeasured(t *testing.T) {
	newBench(t).run(head+`
measurements:
- {method: ResourceUsage, params: {process: flaky}, expect: ["restarts == 1", "memory.max > 20Mi", "cpu.seconds > 0"]}
steps:
- process:
    name: flaky
    restart: always
    command: [sh, -c, '[ -e once ] || { touch once; exit 1; }; (big=$(head -c 30000000 /dev/zero | tr "\0" x); touch full; sleep 600; echo $big); exit']
- exec: {command: "until [ -e full ]; do sleep 0.05; done"}
`, reports.Pass)
}

func TestWhatTestsNothingCannotPass(t *testing.T) {
	b := newBench(t)
	const idle = head + "setup:\n- process: {name: idle, command: [sleep, 600]}\n"
	b.run(idle+"steps: [fault: {type: killProcess, process: idle, afterWrites: 1, duration: 1s}]", reports.Inconclusive, "killProcess idle-0 never happened")
	b.run(idle+`measurements: [{method: APICalls, params: {process: idle}, expect: ["writes == 0"]}]`, reports.Inconclusive, "never made a request")
	_, err := scenarios.Load(b.write("typo.yaml", idle+"measurements: [{method: APICalls, params: {process: idel}}]"), scenarios.LoadOptions{Methods: b.methods})
	b.mentions(fmt.Sprint(err), `typo.yaml:7: APICalls: no process step starts "idel"`)
}
