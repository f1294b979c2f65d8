package expr

import (
	"encoding/base64"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// grammar has the forms of each type of expression over testdata/sample.yaml. <type> stands for an expression of that type,
// and $ for the spec of either version.
var grammar = map[string][]string{
	"bool": {
		`$.paused`, `has($.note)`, `has($.max__dash__age)`, `has($.__namespace__)`, `has($.a__dot__b__slash__c)`, `has($.labels.a__dash__b)`,
		`type($.port) == int`, `$.port == 80`, `$.port == "50%"`, `$.?note.hasValue()`, `self.spec.pool == oldSelf.spec.pool`,
		`self.spec.backends == oldSelf.spec.backends`, `self.spec.ids == oldSelf.spec.ids`, `self.spec.plugin == oldSelf.spec.plugin`,
		`self.spec.shares == oldSelf.spec.shares`, `self.spec.times == oldSelf.spec.times`, `self.spec.zones == oldSelf.spec.zones`,
		`$.loads.isSorted()`, `$.times.isSorted()`, `isURL($.link)`, `isIP($.address)`, `isCIDR($.network)`, `isQuantity($.memory)`,
		`isSemver($.version)`, `isSemver($.version, true)`, `ip($.address).isLoopback()`, `ip.isCanonical($.address)`,
		`cidr($.network).containsIP($.address)`, `semver($.version).isLessThan(semver("1.10.0"))`, `$.template.kind == "Job"`,
		`quantity($.memory).isGreaterThan(quantity("1G"))`, `quantity($.memory).isInteger()`, `$.blob == b"ab"`,
		`self.metadata.name.endsWith("1")`, `$.template.metadata.name == "a"`, `url($.link).getScheme() == "https"`,
		`$.?note.orValue("b") == <text>`, `$.labels.a__dash__b == <text>`, `$.namespace == <text>`,
		`<int> < <int>`, `<int> == <int>`, `<double> <= <double>`, `<double> > <double>`, `<double> == <double>`, `<int> < <double>`,
		`<double> / <double> < 0.8`, `<time> < <time>`, `<time> == <time>`, `<duration> >= <duration>`, `<text> == <text>`, `<text> < <text>`,
		`<list> == <list>`, `<list> != <list>`, `<text> in <list>`, `<text> in $.labels`, `<double> in $.loads`, `<text>.matches("^[a-c]+$")`,
		`<text>.startsWith(<text>)`, `sets.contains(<list>, <list>)`, `sets.intersects(<list>, <list>)`, `!(<bool>)`,
		`(<bool>) && (<bool>)`, `(<bool>) || (<bool>)`, `$.backends.all(b, b.weight / 2.0 < <double>)`, `$.times.exists(t, t > <time>)`,
		`$.backends.exists_one(b, b.name == <text>)`, `$.shares.all(k, v, v * 0.5 < <double>)`, `$.loads.exists(i, v, double(i) < v / <double>)`,
		`$.labels.exists(k, k == <text>)`, `format.dns1123Label().validate(<text>).hasValue()`, `$.?limit.optMap(l, l / 8.0).orValue(1.0) < <double>`,
		`"%s %s".format([$.order, $.used]) == '["a"] 3'`, `"%.1f".format([<double>]) == "3.0"`, `<text>.find("[b-z]+") == "b"`,
	},
	"int": {
		`$.count`, `$.max__dash__age`, `$.x__underscores__y`, `2`, `size($.blob)`, `$.ids.sum()`, `$.ids.max()`, `size($.labels)`,
		`size($.backends + $.backends)`, `cidr($.network).prefixLength()`, `ip($.address).family()`, `semver($.version).minor()`,
		`sign(quantity($.memory).sub(1024))`, `size(url($.link).getQuery())`, `$.?count.orValue(1)`,
		`(<int> + <int>)`, `(<int> / <int>)`, `(<int> % <int>)`, `int(<double>)`, `size(<list>)`, `size(<text>)`, `<time>.getHours()`,
		`<duration>.getMinutes()`, `<list>.indexOf(<text>)`, `size(<text>.findAll("[a-z]"))`,
	},
	"double": {
		`$.used`, `$.limit`, `$.a__dot__b__slash__c`, `0.75`, `$.loads.sum()`, `$.loads.min()`, `$.loads[0]`, `$.shares["a"]`, `$.plugin.ratio`,
		`$.template.spec.ratio`, `($.backends + $.backends)[0].weight`, `quantity($.memory).asApproximateFloat()`,
		`(<double> / <double>)`, `(<double> * <double>)`, `(<double> - <double>)`, `double(<int>)`,
	},
	"text":     {`$.name`, `$.note`, `$.__namespace__`, `"a"`, `$.labels["a-b"]`},
	"time":     {`$.at`, `$.day`, `$.pool.since`, `$.times.max()`, `timestamp("2024-05-01T00:00:00Z")`, `(<time> + <duration>)`},
	"duration": {`$.ttl`, `duration("90m")`, `(<time> - <time>)`},
	"list":     {`$.zones`, `$.spares`, `$.order`, `$.pool.zones`, `["b", "a"]`, `($.zones + $.spares)`, `($.order + $.zones)`, `$.backends.map(b, b.name)`},
}

var placeholder = regexp.MustCompile(`<[a-z]+>|\$\.`)

// generator makes rules and objects from a seed.
type generator struct{ *rand.Rand }

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// rules returns a rule for each form of a condition, and then random ones.
func (g generator) rules(count int) (rules []string) {
	for _, form := range grammar["bool"] {
		rules = append(rules, g.expand(form, 1))
	}
	for len(rules) < count {
		if form := oneOf(g, grammar["bool"]...); nests(form) {
			rules = append(rules, g.expand(form, g.IntN(2)))
		}
	}
	return rules
}

func nests(form string) bool { return placeholder.MatchString(strings.ReplaceAll(form, "$", "")) }

func (g generator) expand(form string, depth int) string {
	return placeholder.ReplaceAllStringFunc(form, func(name string) string {
		if name == "$." {
			return oneOf(g, "self.spec.", "self.spec.", "self.spec.", "oldSelf.spec.")
		}
		for {
			if inner := oneOf(g, grammar[strings.Trim(name, "<>")]...); depth > 0 || !nests(inner) {
				return g.expand(inner, depth-1)
			}
		}
	})
}

// some returns most or all of the items, in any order.
func (g generator) some(items ...any) []any {
	g.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:max(0, len(items)-oneOf(g, 0, 0, 0, 0, 1, 2))]
}

// spec takes its values from small pools, so that two of them are often equal. Now and then it leaves a field out.
func (g generator) spec() map[string]any {
	type object = map[string]any
	whole := func() any { return oneOf[int64](g, 0, 1, 2, 3, 7, -4) }
	number := func() any { return oneOf[any](g, int64(3), int64(4), int64(1), int64(0), 0.75, 2.5, 3.0) }
	text := func() any { return oneOf(g, "a", "b", "abc", "", "Zo-ne") }
	instant := func() any {
		return oneOf(g, "2024-05-01T00:00:00Z", "2024-05-01T02:00:00+02:00", "2024-04-30T23:30:00.5-01:00", "2025-01-01T12:00:00Z")
	}
	spec := object{
		"count": whole(), "max-age": whole(), "x__y": whole(), "a.b/c": number(), "used": number(), "limit": number(),
		"namespace": text(), "name": text(), "note": oneOf(g, text(), nil), "paused": oneOf(g, true, false),
		"port": oneOf[any](g, int64(80), "80", "50%"), "at": instant(), "day": oneOf(g, "2024-05-01", "2023-12-31"),
		"ttl":     oneOf(g, "90m", "1h30m", "2d", "500ms"),
		"blob":    base64.StdEncoding.EncodeToString([]byte(oneOf(g, "ab", "abcde"))),
		"memory":  oneOf(g, "1Gi", "1G", "500m", "1024", "1e3", "much"),
		"link":    oneOf(g, "https://a.test/p?x=1&y=2", "/path", "http://b.test", "no url"),
		"address": oneOf(g, "10.1.2.3", "127.0.0.1", "::1", "2001:DB8::1", "10.1.2"),
		"network": oneOf(g, "10.0.0.0/8", "::/0", "192.168.0.0/24", "10.0.0.0"),
		"version": oneOf(g, "1.9.0", "1.10.0", "v1.2", "2.0.0-rc.1"),
		"order":   g.some("a", "b"), "zones": g.some("a", "b"), "spares": g.some("a", "b", "abc"), "ids": g.some(int64(1), int64(2), int64(5)),
		"loads": g.some(number(), number(), number()), "times": g.some(instant(), "2024-05-01T00:00:00Z"),
		"backends": g.some(object{"name": "a", "weight": oneOf[any](g, int64(3), 3.0, 3.0, 0.5)}, object{"name": "b", "weight": int64(1)}),
		"labels":   object{oneOf(g, "a", "a-b", "a__dash__b"): text(), oneOf(g, "b", "a-b"): text()},
		"shares":   object{"a": oneOf[any](g, int64(3), 0.5)},
		"pool":     object{"zones": g.some("a", "b"), "since": oneOf(g, "2024-05-01T00:00:00Z", "2024-05-01T02:00:00+02:00")},
		"plugin":   object{"ratio": int64(3), "extra": oneOf[any](g, "a", []any{int64(1)})},
		"template": object{
			"apiVersion": "batch/v1", "kind": oneOf(g, "Job", "CronJob"), "metadata": object{"name": oneOf(g, "a", "b")}, "spec": object{"ratio": number()},
		},
	}
	for _, name := range slices.Sorted(maps.Keys(spec)) {
		if g.IntN(16) == 0 {
			delete(spec, name)
		}
	}
	return spec
}
