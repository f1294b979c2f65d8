package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// eachManifest visits the objects of a document, which may be a sequence, a List, a typed list such as PodList, or a nest of those.
func eachManifest(n *userfile.Node, visit func(manifest *userfile.Node)) {
	items, itemKind := n, ""
	if kind, typed := strings.CutSuffix(n.Get("kind").String(), "List"); typed && (kind == "" || n.Get("items") != nil) {
		items, itemKind = n.Get("items"), kind
	}
	switch {
	case items.IsNull(), isHelmPullNotice(items):
	case items.Kind != userfile.List:
		visit(items)
	default:
		for _, item := range items.Children {
			// The API server leaves these out of a typed list's items.
			if itemKind != "" && item.Kind == userfile.Map && item.Get("kind").IsNull() && item.Get("apiVersion").IsNull() {
				item.Put("apiVersion", userfile.NewScalar(n.Get("apiVersion").String()))
				item.Put("kind", userfile.NewScalar(itemKind))
			}
			eachManifest(item, visit)
		}
	}
}

// isHelmPullNotice recognises the two lines that some versions of Helm print before a chart from an OCI registry.
func isHelmPullNotice(n *userfile.Node) bool {
	return len(n.Children) == 2 && n.Get("Pulled") != nil && n.Get("Digest") != nil
}

// parseManifests also takes JSON values that follow one another, as jq prints them, which YAML does not allow.
func parseManifests(parser userfile.Parser, file string, data []byte) ([]*userfile.Node, error) {
	ends, isJSON := endsOfJSONValues(data)
	if !isJSON {
		return parser.Parse(file, data)
	}
	var documents []*userfile.Node
	start, linesBefore := 0, 0
	parser.SourceLine = func(line int) int { return linesBefore + line }
	for _, end := range ends {
		more, err := parser.Parse(file, data[start:end])
		if err != nil {
			return nil, err
		}
		documents = append(documents, more...)
		start, linesBefore = end, linesBefore+bytes.Count(data[start:end], []byte("\n"))
	}
	return documents, nil
}

func endsOfJSONValues(data []byte) (ends []int, isJSON bool) {
	stream := json.NewDecoder(bytes.NewReader(data))
	for {
		if err := stream.Decode(new(json.RawMessage)); err != nil {
			return ends, errors.Is(err, io.EOF)
		}
		ends = append(ends, int(stream.InputOffset()))
	}
}
