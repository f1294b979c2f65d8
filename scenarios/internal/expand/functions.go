package expand

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand"
	"reflect"
	"strconv"
	"strings"
	"text/template"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// functions are ClusterLoader2's, and those built-ins that need a limit or must mix ints with floats.
func (r *render) functions() template.FuncMap {
	functions := numberFunctions()
	for name, function := range map[string]any{
		"DefaultParam":     defaultParam,
		"RequiredParam":    requiredParam,
		"IfThenElse":       ifThenElse,
		"Loop":             func(n any) ([]int, error) { return r.sequence(n, 1) },
		"SliceOfZeros":     func(n any) ([]int, error) { return r.sequence(n, 0) },
		"Seq":              func(n any) ([]int, error) { return r.sequence(n, 0) },
		"RandInt":          func(most any) (int, error) { return r.randIntRange(0, most) },
		"RandIntRange":     r.randIntRange,
		"RandData":         func(n any) (string, error) { return r.randData(n, r.Random.IntN) },
		"RandDataWithSeed": r.randDataWithSeed,
		"Concat":           r.concat,
		"Lowercase":        func(v any) (string, error) { text, err := r.concat(v); return strings.ToLower(text), err },
		"StringSplit":      r.stringSplit,
		"YamlQuote":        r.yamlQuote,
		"StructuralData":   r.structuralData,
		"IncludeFile":      func(path string) (string, error) { return r.include(path, true) },
		"IncludeEmbedFile": func(path string) (string, error) { return r.include(path, false) },

		"slice":    r.slice,
		"printf":   r.printf,
		"print":    r.bounded(fmt.Sprint),
		"println":  r.bounded(fmt.Sprintln),
		"html":     r.bounded(template.HTMLEscaper),
		"js":       r.bounded(template.JSEscaper),
		"urlquery": r.bounded(template.URLQueryEscaper),
	} {
		functions[name] = function
	}
	return functions
}

func defaultParam(value, fallback any) any {
	if value == nil {
		return fallback
	}
	return value
}

func ifThenElse(condition, then, otherwise any) (any, error) {
	holds, ok := condition.(bool)
	switch {
	case !ok:
		return nil, fmt.Errorf("the condition is %s, not true or false", describe(condition))
	case holds:
		return then, nil
	default:
		return otherwise, nil
	}
}

func (r *render) sequence(length any, step int) ([]int, error) {
	n, err := count(length)
	if err == nil {
		_, err = r.work(n)
	}
	if err != nil {
		return nil, err
	}
	items := make([]int, n)
	for i := range items {
		items[i] = i * step
	}
	return items, nil
}

func (r *render) randIntRange(from, to any) (int, error) {
	least, err1 := toInt(from)
	most, err2 := toInt(to)
	if err := errors.Join(err1, err2); err != nil || least >= most {
		return least, err
	}
	return least + r.Random.IntN(most-least+1), nil
}

func (r *render) randData(length any, pick func(int) int) (string, error) {
	n, err := count(length)
	if err == nil {
		err = r.spendText(n)
	}
	if err != nil {
		return "", err
	}
	data := make([]byte, n)
	for i := range data {
		data[i] = alphabet[pick(len(alphabet))]
	}
	return string(data), nil
}

// randDataWithSeed gives the very bytes that ClusterLoader2 does.
func (r *render) randDataWithSeed(length, seedValue any) (string, error) {
	const seedingCost = 50
	if n, err := count(length); n == 0 {
		return "", err
	}
	seed, err := r.concat(seedValue) // one of digits alone has become a number
	if err != nil {
		return "", err
	}
	if _, err := r.work(seedingCost + len(seed)/1024); err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(seed))
	return r.randData(length, rand.New(rand.NewSource(int64(binary.BigEndian.Uint64(sum[:])))).Intn)
}

func (r *render) concat(values ...any) (string, error) {
	var out strings.Builder
	for _, value := range values {
		if value == nil {
			return "", errors.New("an argument has no value")
		}
		text := fmt.Sprint(value)
		if err := r.spendText(len(text)); err != nil {
			return "", err
		}
		out.WriteString(text)
	}
	return out.String(), nil
}

func (r *render) stringSplit(value any) ([]string, error) {
	text, err := r.concat(value)
	if err == nil {
		_, err = r.work(strings.Count(text, ","))
	}
	if err != nil {
		return nil, err
	}
	return strings.Split(text, ","), nil
}

// structure is text that is printed as YAML, wherever it came from.
type structure string

// structuralData writes a map or a list as JSON, which YAML reads at any depth of indentation.
func (r *render) structuralData(value any) (any, error) {
	var text string
	switch v := value.(type) {
	case string:
		text = v
	case map[string]any, []any, []string, []int:
		text = string(userfile.Encode(v).JSON())
	default:
		return value, nil
	}
	return structure(text), r.spendText(len(text))
}

// yamlQuote writes one line, which is right at any depth of indentation.
func (r *render) yamlQuote(value any, depth int) (string, error) {
	text, err := r.concat(value)
	if err != nil {
		return "", err
	}
	// Go's escapes are all YAML's too.
	text = strconv.Quote(text) + "\n" + strings.Repeat("  ", min(max(depth, 0), 100))
	return text, r.spendText(len(text))
}

func (r *render) include(path string, besideProgram bool) (string, error) {
	const openingCost = 100
	if _, err := r.work(openingCost); err != nil {
		return "", err
	}
	text, err := r.Include(path, besideProgram)
	if err != nil {
		return "", err
	}
	return string(text), r.spendText(len(text))
}

// bounded pays for a function's arguments before the call, as they may be one long text many times over.
func (r *render) bounded(format func(...any) string) func(...any) (string, error) {
	return func(values ...any) (string, error) {
		for _, value := range values {
			text := fmt.Sprint(value)
			if err := r.spendText(len(text)); err != nil {
				return "", err
			}
		}
		text := format(values...)
		return text, r.spendText(len(text))
	}
}

func (r *render) printf(format string, values ...any) (string, error) {
	const mostVerbs = 24 // each can pad to a megabyte, or repeat an argument
	if verbs := strings.Count(format, "%"); verbs > mostVerbs {
		return "", fmt.Errorf("the format is over the limit of %d verbs", mostVerbs)
	}
	for i, value := range values {
		switch v := value.(type) {
		case int, float64:
			values[i] = number{v}
		case string:
			if err := r.spendText(len(v) * strings.Count(format, "[")); err != nil {
				return "", err
			}
		}
	}
	return r.bounded(func(all ...any) string { return fmt.Sprintf(format, all[1:]...) })(append([]any{format}, values...)...)
}

// slice distrusts every text that it cuts, as even a harmless one can have a harmful part: "a - b" has "- b".
func (r *render) slice(item any, bounds ...int) (any, error) {
	value := reflect.ValueOf(item)
	if value.Kind() != reflect.String && value.Kind() != reflect.Slice {
		return nil, fmt.Errorf("%s is neither text nor a list", describe(item))
	}
	span := []int{0, value.Len()}
	copy(span, bounds)
	if len(bounds) > 3 || span[0] < 0 || span[0] > span[1] || span[1] > value.Len() {
		return nil, fmt.Errorf("%v is out of range for a length of %d", bounds, value.Len())
	}
	part := value.Slice(span[0], span[1]).Interface()
	text, isText := part.(string)
	if !isText {
		return part, nil
	}
	r.derived.Add(text)
	return text, r.spendText(len(text))
}

// number takes %d, %f and %s alike, since a template cannot know how its variable was written.
type number struct{ value any }

func (n number) Format(state fmt.State, verb rune) {
	value := n.value
	switch {
	case strings.ContainsRune("eEfFgG", verb):
		value, _ = toFloat(value) // it is a number
	case verb == 's' || verb == 'q':
		value = fmt.Sprint(value)
	}
	fmt.Fprintf(state, fmt.FormatString(state, verb), value)
}
