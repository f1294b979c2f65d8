// Package version says which build of Plimsoll is running.
package version

import "runtime/debug"

const module = "github.com/plimsoll/plimsoll"

// stamped is set by the linker in release archives.
var stamped string

// String is the version of the Plimsoll module in this program, or "devel" if the build did not record one.
func String() string {
	if stamped != "" {
		return stamped
	}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "devel"
	}
	for _, m := range append(info.Deps, &info.Main) {
		if m.Path == module && m.Version != "" && m.Version != "(devel)" {
			return m.Version
		}
	}
	return "devel"
}
