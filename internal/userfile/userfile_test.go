package userfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

type Common struct {
	Name string `json:"name"`
}

type settings struct {
	Common
	Count  int               `json:"count"`
	Small  *int8             `json:"small"`
	Share  float64           `json:"share"`
	On     bool              `json:"on"`
	Wait   time.Duration     `json:"wait"`
	Labels map[string]string `json:"labels"`
	Items  []Common          `json:"items"`
	Data   []byte            `json:"data"`
	Free   any               `json:"free"`
}

func TestDecodeReadsEverySpellingAlike(t *testing.T) {
	t.Parallel()
	const plain = "name: größe\ncount: 3\nshare: 0.5\non: true\nwait: 90s\nitems: [{name: größe}]\n"
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, mark).NewEncoder().String(plain)
		return text
	}
	want := settings{Common: Common{"größe"}, Count: 3, Share: 0.5, On: true, Wait: 90 * time.Second, Items: []Common{{"größe"}}}
	for name, text := range map[string]string{
		"plain":     plain,
		"CRLF":      strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":        strings.ReplaceAll(plain, "\n", "\r"),
		"BOM":       "\ufeff" + plain,
		"UTF-16LE":  utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":  utf16(unicode.BigEndian, unicode.UseBOM),
		"dashes":    "# title\n---\n" + plain + "---\n",
		"quoted":    `{"name": "größe", "count": "3", "share": "0.5", "on": "true", "wait": "1m30s", "items": [{"name": "größe"}]}`,
		"anchors":   "items: [&first {name: größe}]\n<<: [*first, {count: 9}]\ncount: 3 # wins\nshare: .5\non: yes\nwait: 90s\n",
		"key cases": "Name: größe\nCOUNT: 3.0\nshare: 5e-1\nOn: on\nwait: 90s\nitems: [{NAME: größe}]\n",
	} {
		path := filepath.Join(t.TempDir(), "мои файлы.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		var got settings
		data, err := userfile.Read(path)
		if err == nil {
			err = userfile.Decode(path, data, &got)
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, difference %s", name, err, diff)
		}
	}
}

func TestDecodeKeepsTextAsWritten(t *testing.T) {
	t.Parallel()
	var got settings
	if err := userfile.Decode("f", []byte("labels: {a: 1.30, b: 007, c: no}\nfree: [2024-01-02, no, .inf, 0x10]"), &got); err != nil {
		t.Fatal(err)
	}
	want := settings{Labels: map[string]string{"a": "1.30", "b": "007", "c": "no"}, Free: []any{"2024-01-02", "no", ".inf", int64(16)}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestJSONMayEscapeACharacterInTwoHalves(t *testing.T) {
	for text, want := range map[string]string{
		`{"name": "\ud83d\udd27 \uD83D\uDE00\u00e9"}`: "🔧 😀é",
		`{"name": "\\ud83d\\udd27 \\\ud83d\udd27"}`:   `\ud83d\udd27 \🔧`,
		`name: \ud83d\udd27`:                          `\ud83d\udd27`,
	} {
		var got settings
		if err := userfile.Decode("f", []byte(text), &got); err != nil || got.Name != want {
			t.Errorf("%s: got %q and %v", text, got.Name, err)
		}
	}
}

func TestDecodeNamesLineAndCause(t *testing.T) {
	t.Parallel()
	bomb := "free:\n- &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("- &a%d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for text, want := range map[string]string{
		"name: a\ncuont: 1":                     `f:2: unknown key "cuont"; did you mean "count"?`,
		"items:\n- name: a\n- zzzzzzzz: b":      `f:3: unknown key "zzzzzzzz"; use one of name`,
		"name: a\ncount: 1\nname: b":            `f:3: duplicate key "name": it is also on line 1`,
		"name: a\nName: b":                      `f:2: duplicate key "Name"`,
		"name: a\nlabels:\n\tb: c":              "f:3: the line is indented with a tab",
		"labels:\n  a: b\n\tc: d\n":             "f:3: the line is indented with a tab",
		"items:\n- name: a\n- name: b\n c: d\n": "f:4: not valid YAML",
		"name: a\ncount: *nope\n":               "f:2: not valid YAML: unknown anchor: define it",
		"\nwait: 30":                            "f:2: wait: the duration 30 has no unit",
		"name:\u00a0a":                          "f:1: the file: the line has a no-break space",
		"// note\n{\n \"name\": \"a\"\n}":       "f:1: the line is a // comment",
		"name:\u00a0a\ncount: 1":                "f:1: the line has a no-break space",
		"```yaml\nname: a":                      "f:1: the line is a Markdown fence",
		"wait: -1s":                             "is negative",
		"wait: 2d":                              `"2d" is not a duration`,
		"count: 1.5":                            "1.5 is not a whole number",
		"count: many":                           `"many" is not a number`,
		"count: 1e300":                          "out of range",
		"small: 300":                            "out of range",
		"share: .nan":                           "not a number",
		"on: maybe":                             "not true or false",
		"items: a":                              "items: expected a list, found a single value",
		"data: hunter2!":                        "data: the value is not base64",
		"- a":                                   "expected a map of keys, found a list",
		"name: a\n---\nname: b":                 "f:3: a second YAML document",
		"name: {{.Name}}":                       "a key must be a single value",
		"count: 1\nname: *.max\n":               "f:2: not valid YAML: quote a text that begins with *",
		"free: &a [*a]":                         "inside its own anchor",
		bomb:                                    "with aliases expanded",
		"free: " + strings.Repeat("[", 300) + strings.Repeat("]", 300): "nests deeper",
		"free: [" + strings.Repeat("a,", 300_000) + "]":                "over the limit",
	} {
		if err := userfile.Decode("f", []byte(text), new(settings)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	t.Parallel()
	if _, err := userfile.Read(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file gave %v", err)
	}
	for text, want := range map[string]string{
		"a: 1\nb: caf\xe9\n":                        "f:2: this is not UTF-8",
		"a\x00:\x00 \x001\x00":                      "f:1: this is not UTF-8 or UTF-16 text (UTF-16 needs a byte-order mark)",
		strings.Repeat("#", userfile.MaxFileSize+1): "over the limit",
	} {
		if _, err := userfile.ReadFrom("f", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzYAMLReadsBackTheSame(f *testing.F) {
	f.Add("a: [1, 2.5, 'yes', null, {b: \"3\"}]\nc: |\n  text\n")
	f.Add("- &a {x: 1}\n- <<: *a\n  '<<': ' y'")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := userfile.Parser{}.ParseOne("f", []byte(text))
		if err != nil {
			return
		}
		written, err := first.YAML()
		if err != nil {
			t.Fatal(err)
		}
		second, err := userfile.Parser{}.ParseOne("f", written)
		if err != nil || string(first.JSON()) != string(second.JSON()) {
			t.Fatalf("%s was written as %q, and read as %s (%v)", first.JSON(), written, second.JSON(), err)
		}
	})
}

func TestALenientDecoderWarnsOnlyOfAKeyThatIsFarFromAnyOther(t *testing.T) {
	t.Parallel()
	type config struct {
		Name    string
		Count   int
		Queries []struct{ Threshold int }
	}
	for text, want := range map[string]string{
		"cuont: 1":           `did you mean "count"`,
		"counts: 1":          `did you mean "count"`,
		"query: []":          `did you mean "queries"`,
		"threshold: 1":       "its indentation",
		"expect: []":         "its indentation",
		"count: 1\nCount: 2": "duplicate key",
		"note: a":            "",
	} {
		warnings := 0
		decoder := userfile.Decoder{
			Warn:      func(error) { warnings++ },
			Misplaced: func(_ reflect.Type, key string) bool { return key == "expect" },
		}
		n, err := userfile.Parser{}.ParseOne("f", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		err = decoder.Decode(n, new(config))
		if want == "" && (err != nil || warnings != 1) {
			t.Errorf("%q: got %v and %d warnings, want only a warning", text, err, warnings)
		}
		if want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
