package redact_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/internal/redact"
)

// privateKey has the look of a key, and is none.
const privateKey = "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEEIBadBadBad1\nAwEHoUQDQgAEbad2Bad==\n-----END EC PRIVATE KEY-----"

func TestShapesAreWithheld(t *testing.T) {
	t.Parallel()
	// What stands between « and » is the secret.
	for _, marked := range []string{
		`postgres://app:«p@ss»@db:5432/shop`, `https://«a1b2c3d4e5»@git.invalid/x`, `app:«hunter2»@tcp(db:3306)/shop`,
		`https://h.invalid/x?a=1&token=«abc»&b=2`, `https://h.invalid/?key=«abc»`, `https://h.invalid/?X-Amz-Signature=«abc»`,
		`https://hooks.slack.com/services/«T0/B0/xyz»`,
		`host=db user=app password=«hunter2» port=1`, `Server=db;Pwd=«hunter2»;`, `password='«two words»'`, `password = «hunter2»`,
		`+ PGPASSWORD=«x» psql`, `run --api-key=«abc» -v`, `run --token «a1b2c3d4» -v`, `curl -u me:«hunter2» x`,
		`"Args":["--password","«abc»"]`,
		`Authorization: Bearer «abc»`, `> authorization: Basic «dTpw» sent`, `X-Api-Key: «abc»`, `sent Bearer «canary-1»`,
		`Cookie: «a=1; b=2»`, `map[Authorization:[Bearer «abc»]]`, `map[password:«hunter2» user:me]`,
		`{"password":"«a\"b»","user":"me"}`, `"{\"clientSecret\": \"«abc»\"}"`, "db:\n  password: «swordfish»\n  port: 1",
		`{"name":"DB_PASSWORD","value":"«abc»"}`, `{\"name\":\"DB_PASSWORD\",\"value\":\"«abc»\"}`,
		`core.EnvVar{Name:"DB_PASSWORD", Value:"«abc»", ValueFrom:nil}`, "- name: API_TOKEN\n  value: «abc»\n",
		`got «eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2ln».`, `«ghp_` + `0123456789abcdef» pushed`, `id «AKIA` + `0123456789ABCDEF»`,
		"token: |\n  «one\n\n  two»\nport: 1", "- name: API_TOKEN\n  value: >-\n    «abc»\n- name: B", `<password>«abc»</password>`,
		"args:\n- --db-password\n- «abc»\n- -v", "  Args:\n    --token\n    «abc»\n  State: up", "[\n  \"--token\",\n  \"«abc»\"\n]",
		`mysql -uroot -p«abc» shop`, `redis-cli -h db -a «abc» ping`, `sshpass -p «abc» ssh`, `redis-server --requirepass «a1b2c3»`,
		`CREATE USER a WITH PASSWORD '«abc»';`, `create user a identified by '«abc»';`,
		"data:\n  a: «aHVudGVyMg==»\nkind: Secret", "stringData:\n  a: |\n    «b: c»\ntype: Opaque", "stringData:\n  a: '«abc»'\n",
		`{"data":{"a":"","b":"«aHVudGVyMg==»"},"kind":"Secret"}`, `"{\"stringData\":{\"a\":\"«abc»\"},\"type\":\"Opaque\"}"`,
		"key «" + privateKey + "» ends", "data «" + base64.StdEncoding.EncodeToString([]byte(privateKey)) + "»",
	} {
		before, rest, _ := strings.Cut(marked, "«")
		secret, after, _ := strings.Cut(rest, "»")
		want := before + redact.Mark + after
		var r *redact.Redactor
		if got := r.Text(before + secret + after); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if again := r.Text(want); again != want {
			t.Errorf("a second pass made %s of %s", again, want)
		}
	}
}

func TestResultsAreNotDamaged(t *testing.T) {
	t.Parallel()
	r := redact.New()
	r.Add("true", "3", "default", "pass", "failed", "1000000", "30s", "postgres", "shop-1", "482913", "web01")
	r.AddPrivate("TARGET", "team7-prod")
	r.AddPrivate("LOG_LEVEL", "very-verbose")
	r.AddPrivate("WORKERS", "16")
	r.Keep("postgres", "shop-1", "team7-prod")
	for _, text := range []string{
		`pass: 3 of 3 pods in default failed, true after 30s with 1000000 events`, `Deployment postgres in shop-1 and team7-prod, very-verbose`,
		`took 0.482913s, 1482913 and 482913.5 in web012 and web01-a`, `--- PASS: TestThing (0.1s)`, `pass=3 fail=0`,
		`getting a token for ServiceAccount a/b: invalid token: expired`, `secrets "db" is forbidden`, `secret: shop/db-creds not found`,
		`system:auth:reader`, `registry.invalid/auth:abc123`, `https://me@git.invalid:8443/a?b=c@d`, `uses Basic authentication`,
		`authentication_token_cache_requests=12`, `expect token == 3`, `--token-file=/var/run/token --password=$(PASSWORD)`,
		`topologyKey=zone key=app automountServiceAccountToken: false`, `{"name":"LEVEL","value":"debug"}`,
		"data:\n  mode: fast\n  user: postgres\n  size: \"12345678\"\nkind: ConfigMap", `"data": {"Perc50": 1234567812345678}`,
		"metadata:\n  name: YWJj", "args:\n- --enable-auth\n- --v=2", "  - --enable-auth\n  image: web", "token: |\nport: 1",
		`mysql -p shop; mkdir -p a/b; ls -a dir`, `redis-cli ping | grep -a PONG`, `usage: login <token> <user>`,
		`"x" is not KEY=VALUE`, `unknown flag: --token (see plimsoll run --help)`,
		"-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----",
	} {
		if got := r.Text(text); got != text {
			t.Errorf("got  %s\nwant %s", got, text)
		}
	}
	NewWithT(t).Expect(r.Text("the PIN is 482913, on web01.")).To(Equal("the PIN is (withheld), on (withheld)."))
}

func TestSettings(t *testing.T) {
	t.Parallel()
	for pair, isSecret := range map[string]bool{
		"DB_PASSWORD=3": true, "apiKey=abc": true, "GITHUB_PAT=abc": true, "AUTH_HEADER=x y": true, "MYSQL_PWD=abc": true,
		"VAULT_SECRET_ID=abc": true, "X=a1-b2-c3": true, "HOOK=https://h.invalid/a1": true, "API_URL=https://u:p@h.invalid": true,
		"TOKEN_COUNT=5": false, "TOKEN_WORKERS=5": false, "USE_TOKEN=true": false, "SECRET_NAME=db-1": false, "PWD=/home/me": false,
		"TOPOLOGY_KEY=zone": false, "X=debug": false, "X=250m": false, "X=1m30s": false, "X=v1.2.3": false, "X=A=true,B=false": false,
		"X=./bin/manager-new": false, "REGION=eu-west-1": false, "IMAGE=registry.invalid/app:1a2b3c4": false,
	} {
		name, value, _ := strings.Cut(pair, "=")
		r := redact.New()
		r.AddPrivate(name, value)
		if got := r.Setting(name, value); (got == redact.Mark) != isSecret || !isSecret && got != value {
			t.Errorf("%s is shown as %s", pair, got)
		}
	}
}

func randomText(random *rand.Rand, alphabet string, least, most int) string {
	letters := []rune(alphabet)
	text := make([]rune, least+random.IntN(most-least+1))
	for i := range text {
		text[i] = letters[random.IntN(len(letters))]
	}
	return string(text)
}

// Whatever the secret, its encoding and the writes that it comes in, the output has the rest of the text and no more.
func TestAnySecretIsFoundInAnyForm(t *testing.T) {
	t.Parallel()
	const alphabet = `abcdefghijkXYZ0123456789 "'\<>&%+/=?@#:é世`
	marshal := func(s string) string {
		data, _ := json.Marshal(s)
		return string(data[1 : len(data)-1])
	}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		secret := "k9" + randomText(random, alphabet, 6, 80) + "Q"
		r := redact.New()
		r.Add(secret)
		framed := []byte(randomText(random, "abc:", 0, 5) + secret + randomText(random, "abc\n", 0, 5))
		quoted := fmt.Sprintf("%q", secret)
		for _, form := range []string{
			secret, marshal(secret), marshal(marshal(secret)), quoted[1 : len(quoted)-1], url.QueryEscape(secret), url.PathEscape(secret),
			base64.StdEncoding.EncodeToString(framed), base64.RawURLEncoding.EncodeToString(framed),
		} {
			text := []byte("first\nsaw " + form + " there\nlast")
			var out bytes.Buffer
			writer := r.Writer(&out)
			for len(text) > 0 {
				n := 1 + random.IntN(len(text))
				_, _ = writer.Write(text[:n])
				text = text[n:]
			}
			if err := writer.Flush(); err != nil || out.String() != "first\nsaw (withheld) there\nlast" {
				t.Fatalf("seed %d: %q as %q came out as %q (%v)", seed, secret, form, out.String(), err)
			}
		}
		document, _ := json.Marshal(map[string]any{"a": []any{1.5, "x " + secret}, secret: true})
		var got map[string]any
		err := json.Unmarshal(r.JSON(document), &got)
		if want := (map[string]any{"a": []any{1.5, "x (withheld)"}, redact.Mark: true}); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %s came out as %v (%v)", seed, document, got, err)
		}
	}
}

func FuzzAnyInputIsSurvived(f *testing.F) {
	for _, seed := range []string{`{"a":}`, `{"kind"`, `{[1]:2}`, `password:[`, `token="`, `a -u `, `://@`, `LS0tLS1C`, "\n\x02\n", `[}`} {
		f.Add([]byte(seed))
	}
	f.Add([]byte("data:\n  a: |\n    b\n- --token\n- c\ntoken: >\n stringData: {\"a\":\"\nmysql -p"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := redact.New()
		r.Add("hunter2-canary", string(data))
		r.Protobuf(data, reflect.TypeFor[corev1.Pod]())
		_, _ = r.Writer(io.Discard).Write(data)
		if out := r.JSON(data); json.Valid(data) && !json.Valid(out) {
			t.Errorf("%q became %q", data, out)
		}
	})
}

func TestPartsOfASecretAreFound(t *testing.T) {
	t.Parallel()
	r := redact.New()
	long := "Zq8Lw3Xv7Nc2Bm9Kd4Hs6Gf1Jt5Ry0Pe8Ua3Oi7Wn2Mx9Cz4Vb6Ql1Ek5Sj0Dh8Fg3"
	r.Add("apiVersion: v1\nfirst-line-1\nthe second line\n", long, base64.StdEncoding.EncodeToString([]byte("inner-value-1")))
	r.AddEnviron([]string{"DB=postgres://app:p%40ssw0rd@db/shop", "HOME=/home/someone"})
	r.AddCommand([]string{"run", "--password", "by-flag-1"})
	r.AddConfig(&rest.Config{BearerToken: "bearer-value-1", Username: "me", Password: "abc"})
	encoded := base64.StdEncoding.EncodeToString([]byte(long))
	for text, want := range map[string]string{
		"| apiVersion: v1\n| first-line-1\n| the second line": "| apiVersion: v1\n| «\n| «",
		long[:30] + "...":                  "«...",
		encoded[:44] + "\n" + encoded[44:]: "«\n«",
		"inner-value-1 p@ssw0rd by-flag-1 bearer-value-1 /home/someone": "« « « « /home/someone",
		"sent bWU6YWJj": "sent «",
	} {
		if got, want := r.Text(text), strings.ReplaceAll(want, "«", redact.Mark); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAWriterSeesAcrossLines(t *testing.T) {
	t.Parallel()
	g, r := NewWithT(t), redact.New()
	r.Add("hunter2-canary")
	long := strings.Repeat("hunter2-canary ", 30_000)
	var out bytes.Buffer
	writer := r.Writer(&out)
	for piece := range strings.SplitAfterSeq("- name: DB_PASSWORD\n  value: abc\n"+privateKey+"\n"+long, "n") {
		g.Expect(writer.Write([]byte(piece))).To(Equal(len(piece)))
	}
	g.Expect(out.Len()).To(BeNumerically(">", len(long)/3), "a line with no end must not pile up")
	g.Expect(writer.Flush()).To(Succeed())
	g.Expect(out.String() == "- name: DB_PASSWORD\n  value: (withheld)\n(withheld)\n"+strings.Repeat("(withheld) ", 30_000)).To(BeTrue())
}

func TestAPrintedSecretIsWithheldInWritesOfAnySize(t *testing.T) {
	t.Parallel()
	long := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("a long value ", 100)))
	for _, layout := range []string{
		"items:\n- data:\n    a: %s\n    b: %s\n  kind: Secret\n",
		"{\n  \"data\": {\n    \"a\": \"%s\",\n    \"b\": \"%s\"\n  },\n  \"kind\": \"Secret\"\n}\n",
		"kind: Secret\nstringData:\n  a: |\n    %s\n  b: %s\n---\n",
		"password: |\n  %s\nargs:\n- --token\n- %s\n",
	} {
		for _, size := range []int{1, 7, 1 << 20} {
			g := NewWithT(t)
			var out bytes.Buffer
			writer := redact.New().Writer(&out)
			for piece := range slices.Chunk(fmt.Appendf(nil, layout, long, "aHVudGVyMg=="), size) {
				g.Expect(writer.Write(piece)).To(Equal(len(piece)))
			}
			g.Expect(out.String()).To(Equal(fmt.Sprintf(layout, redact.Mark, redact.Mark)), "in writes of %d bytes", size)
		}
	}
}

func TestAWordThatDecodesAsBase64StaysAName(t *testing.T) {
	t.Parallel()
	r := redact.New()
	r.Keep("postgres")
	r.AddObject([]byte(`{"kind": "Secret", "data": {"a": "postgres", "b": "plimsoll", "c": "password"}}`))
	const text = "Deployment postgres has the label plimsoll.dev/run and no password"
	NewWithT(t).Expect(r.Text(text)).To(Equal(text))
}

func TestAValueInASecretsFileIsLearned(t *testing.T) {
	t.Parallel()
	r := redact.New()
	r.AddObject([]byte(`{"kind": "Secret", "stringData": {"app.yaml": "host: orders-db\nsalt: x7-canary"}}`))
	NewWithT(t).Expect(r.Text("orders-db refused x7-canary")).To(Equal("orders-db refused (withheld)"))
}

// pod is as an API server has it, with secret in each place that commonly holds one.
func pod(secret func(place string) string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "postgres-5d9c7b6f4-x2x7q", Namespace: "shop-1", UID: "0b0e5f0c-8a0e-4a53-9d52-0f6f3c1b7a11", ResourceVersion: "123456",
			Labels: map[string]string{"app": "postgres", "auth": "enabled", "pod-template-hash": "5d9c7b6f4"},
			Annotations: map[string]string{
				"example.com/api-token": secret("annotation"),
				"last-applied":          `{"spec":{"env":[{"name":"X","value":"` + secret("applied") + `"}]}}`,
			},
		},
		Spec: corev1.PodSpec{
			NodeName: "node-1", ServiceAccountName: "default", SchedulerName: "default-scheduler", RestartPolicy: "Always",
			Containers: []corev1.Container{{
				Name: "db", Image: "registry.k8s.io/pause:3.10", TerminationMessagePath: "/dev/termination-log",
				Args: []string{"--token", secret("argument"), "--password=" + secret("flag"), "--v=2"},
				Env: []corev1.EnvVar{
					{Name: "DB_PASSWORD", Value: secret("env")}, {Name: "OTHER", Value: secret("other")}, {Name: "PEER", Value: "http://peer:80"},
				},
				Resources:    corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("100m")}},
				VolumeMounts: []corev1.VolumeMount{{Name: "kube-api-access-x2x7q", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}},
				ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
					HTTPHeaders: []corev1.HTTPHeader{{Name: "Authorization", Value: secret("header")}},
				}}},
			}},
			Volumes:     []corev1.Volume{{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "tls-1"}}}},
			Tolerations: []corev1.Toleration{{Key: "node.kubernetes.io/not-ready", Operator: "Exists", Effect: "NoExecute"}},
		},
		Status: corev1.PodStatus{Phase: "Running", Message: "login as " + secret("env"), Conditions: []corev1.PodCondition{
			{Type: "Initialized", Status: "True"}, {Type: "Ready", Status: "True"}, {Type: "PodScheduled", Status: "True"},
		}},
	}
}

func TestObjectsLoseTheirSecretsAndNothingElse(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	given, want := pod(func(place string) string { return place + "Canary7" }), pod(func(string) string { return redact.Mark })
	wire, err := given.Marshal()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(want.Marshal()).To(Equal(redact.New().Protobuf(wire, reflect.TypeOf(given))))
	text, err := json.Marshal(given)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Marshal(want)).To(BeEquivalentTo(string(redact.New().JSON(text))))

	// What was clean once is searched again for a secret that is learned later.
	r := redact.New()
	g.Expect(r.Protobuf(wire, reflect.TypeOf(given))).To(ContainSubstring("tls-1"))
	g.Expect(r.Protobuf(wire, reflect.TypeOf(given))).To(ContainSubstring("tls-1"))
	r.Add("tls-1", "hunter2-canary")
	g.Expect(r.Protobuf(wire, reflect.TypeOf(given))).NotTo(ContainSubstring("tls-1"))
	const newerField = "\xfa\x07\x10\x0a\x0e"
	g.Expect(r.Protobuf([]byte(newerField+"hunter2-canary"), reflect.TypeOf(given))).To(BeEquivalentTo(newerField + "(withheld)****"))
}

func TestASecretsDataIsLearned(t *testing.T) {
	t.Parallel()
	g, r := NewWithT(t), redact.New()
	g.Expect(string(r.JSON([]byte(`{"data": {"a": "aHVudGVyMi1jYW5hcnk=", "namespace": "dGVhbTctcHJvZA=="}, "kind": "Secret", "n": 123456}`)))).
		To(Equal(`{"data": {"a": "(withheld)", "namespace": "(withheld)"}, "kind": "Secret", "n": 123456}`))
	r.AddObject([]byte(`{"kind": "Secret", "stringData": {"a": "swordfish", "b": "mysql", "username": "postgres"}}`))
	g.Expect(r.Text("hunter2-canary swordfish mysql postgres team7-prod")).To(Equal("(withheld) (withheld) mysql postgres team7-prod"))
	g.Expect(string(r.JSON([]byte(`{"kind":"Secret","rule":"'a' in object.data && object.data['a'] == 'abc'"}`)))).
		To(Equal(`{"kind":"Secret","rule":"'a' in object.data && object.data['a'] == '(withheld)'"}`))
}

func TestCopy(t *testing.T) {
	t.Parallel()
	type verdict string
	type result struct {
		Verdict verdict
		Reason  *string
		Labels  []map[string]string
		Figure  float64
	}
	build := func(reason, first, second string) result {
		return result{"hunter2-canary", &reason, []map[string]string{{"token": first, "code": "200"}, {"token": second}, {"token": first}}, 1.5}
	}
	g, r := NewWithT(t), redact.New()
	r.Add("hunter2-canary")
	original := build("saw hunter2-canary", "a", "b")
	g.Expect(redact.Copy(r, original)).To(Equal(build("saw (withheld)", "(withheld)", "(withheld 2)")))
	g.Expect(redact.Copy(r, redact.Copy(r, original))).To(Equal(redact.Copy(r, original)))
	g.Expect(original).To(Equal(build("saw hunter2-canary", "a", "b")))

	err := r.Error(fmt.Errorf("hunter2-canary: %w", fs.ErrNotExist))
	g.Expect(err).To(MatchError("(withheld): file does not exist"))
	g.Expect(errors.Is(err, fs.ErrNotExist)).To(BeTrue())
	g.Expect(redact.Address("https://me:p@ss@host:1/a@b?token=x#y")).To(Equal("https://host:1/a@b"))
}

func BenchmarkRedactor(b *testing.B) {
	r := redact.New()
	for i := range 100 {
		r.Add(fmt.Sprintf("value-%d-of-the-run", i))
	}
	// Each pod has a name of its own, and there are too many for the redactor to remember.
	const pods = 20_000
	var plainWire, secretWire, plainJSON [pods][]byte
	plain, secret := pod(func(string) string { return "" }), pod(func(place string) string { return place + "Canary7" })
	plain.Annotations = nil
	for i := range pods {
		for _, p := range []*corev1.Pod{plain, secret} {
			p.Name, p.Status.PodIP = fmt.Sprint("web-", i), fmt.Sprint("10.0.", i)
			p.Spec.Containers[0].VolumeMounts[0].Name = fmt.Sprint("kube-api-access-", i)
		}
		plainWire[i], _ = plain.Marshal()
		secretWire[i], _ = secret.Marshal()
		plainJSON[i], _ = json.Marshal(plain)
	}
	line := strings.Repeat(`2027-01-02T09:00:00Z INFO reconciled {"controller": "web", "namespace": "shop-1", "took": "3ms"}`+"\n", 10)
	for _, c := range []struct {
		name string
		size int
		run  func(i int)
	}{
		{"protobuf", len(plainWire[0]), func(i int) { r.Protobuf(plainWire[i], reflect.TypeOf(plain)) }},
		{"protobuf with secrets", len(secretWire[0]), func(i int) { r.Protobuf(secretWire[i], reflect.TypeOf(secret)) }},
		{"JSON", len(plainJSON[0]), func(i int) { r.JSON(plainJSON[i]) }},
		{"log", len(line), func(int) { r.Text(line) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.SetBytes(int64(c.size))
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				c.run(i % pods)
			}
		})
	}
}
