package source

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/internal/redact"
)

func TestAVariableIsSecretByWhereItGoes(t *testing.T) {
	t.Parallel()
	g, file := NewWithT(t), filepath.Join(t.TempDir(), "s.yaml")
	g.Expect(os.WriteFile(file, []byte(`
- exec:
    command: [run, --password, "{{.FLAG}}", "{{.ARGUMENT}}"]
    env: {A: "x{{.OPAQUE}}", B: {{.WORKERS}}, C: {{.WHERE}}, LOG_LEVEL: {{.HOW}}, API_TOKEN: {{.SHORT}}, D: {{.DB_PASSWORD}}}
- apply: {kind: Secret, metadata: {name: postgres, namespace: {{.WHERE}}}, stringData: {a: {{.DIGITS}}, b: {{.WHERE}}}, size: 1.50}
`), 0o600)).To(Succeed())
	r := NewReader(1)
	g.Expect(r.ReadVariables(nil, nil, []string{
		"FLAG=by-flag-1", "ARGUMENT=fast-path-2", "OPAQUE=a1-b2-c3", "WORKERS=16", "WHERE=team7-prod", "HOW=very-loud",
		"SHORT=abc", "DIGITS=1234", "DB_PASSWORD=postgres",
	}, "")).To(Succeed())
	draft, err := r.Draft(file, nil, false)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(draft.Finish()).To(Succeed())

	g.Expect(r.Values()).To(Equal(map[string]string{
		"ARGUMENT": "fast-path-2", "WORKERS": "16", "WHERE": "team7-prod", "HOW": "very-loud",
		"FLAG": redact.Mark, "OPAQUE": redact.Mark, "SHORT": redact.Mark, "DIGITS": redact.Mark, "DB_PASSWORD": redact.Mark,
	}))
	g.Expect(Redacted(r.Redactor, draft.Root).JSON()).To(MatchJSON(`[
		{"exec": {
			"command": ["run", "--password", "(withheld)", "fast-path-2"],
			"env": {"A": "x(withheld)", "B": 16, "C": "team7-prod", "LOG_LEVEL": "very-loud", "API_TOKEN": "(withheld)", "D": "postgres"}}},
		{"apply": {
			"kind": "Secret", "metadata": {"name": "postgres", "namespace": "team7-prod"},
			"stringData": {"a": "(withheld)", "b": "(withheld)"}, "size": 1.5}}]`))
}
