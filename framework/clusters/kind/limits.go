package kind

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// lowLimits names the inotify limits that are below what kind's manual advises, or is empty.
// All nodes draw on this machine's, and a kubelet that finds them used up does not start.
func lowLimits(settings fs.FS) string {
	var low, remedy []string
	for _, limit := range []struct {
		name    string
		advised int
	}{{"max_user_instances", 512}, {"max_user_watches", 524288}} {
		text, _ := fs.ReadFile(settings, limit.name) // only Linux has them
		if value, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && value < limit.advised {
			low = append(low, fmt.Sprintf("fs.inotify.%s is %d", limit.name, value))
			remedy = append(remedy, fmt.Sprintf("fs.inotify.%s=%d", limit.name, limit.advised))
		}
	}
	if len(low) == 0 {
		return ""
	}
	return fmt.Sprintf("%s, so nodes and pods may fail with \"too many open files\": run `sudo sysctl %s`",
		strings.Join(low, " and "), strings.Join(remedy, " "))
}
