package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// overwrite applies settings such as Namespace.Prefix=x.
func overwrite(root *userfile.Node, settings []string) error {
	for _, setting := range settings {
		path, value, ok := strings.Cut(setting, "=")
		if !ok {
			return fmt.Errorf("--overwrite-test-config %q is not Field.Path=value", setting)
		}
		at, n := Position{File: "--overwrite-test-config " + setting}, root
		for key := range strings.SplitSeq(path, ".") {
			if n.Kind != userfile.Map && !n.IsNull() {
				return at.Errorf("%s is %s, which has no fields", n.Key, n.Kind)
			}
			if n.GetFold(key) == nil {
				n.Put(key, &userfile.Node{At: at})
			}
			n = n.GetFold(key)
		}
		*n = userfile.Node{At: at, Key: n.Key, Kind: userfile.Scalar, Text: value}
		if err := new(userfile.Decoder).Decode(pathTo(at, path, value), new(File)); err != nil {
			return err
		}
	}
	return nil
}

// pathTo returns a document with one setting, to check it by itself.
func pathTo(at Position, path, value string) *userfile.Node {
	n := &userfile.Node{At: at, Kind: userfile.Scalar, Text: value}
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		parent := &userfile.Node{At: at}
		parent.Put(key, n)
		n = parent
	}
	return n
}
