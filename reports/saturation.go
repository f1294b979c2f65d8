package reports

import (
	"fmt"
	"strconv"
	"strings"
)

// Saturation says that the machine which ran Plimsoll had no CPU to spare while a limit on time was broken. It decides nothing.
type Saturation struct {
	// Cores is how many cores the run could use. Quota says that a container's CPU quota set that number.
	Cores float64 `json:"cores"`
	Quota bool    `json:"quota,omitempty"`
	// FullSeconds is for how long the cores were full, out of the WindowSeconds that the limit is about.
	FullSeconds   float64 `json:"fullSeconds"`
	WindowSeconds float64 `json:"windowSeconds"`
	// Programs used the cores meanwhile, the busiest first. The list is empty if the cores were full too briefly to tell.
	Programs []ProgramShare `json:"programs,omitempty"`
	// ClusterMayBeRemote is set if Plimsoll did not start the cluster, which may then have cores of its own.
	ClusterMayBeRemote bool `json:"clusterMayBeRemote,omitempty"`
}

// ProgramShare is the share of the used CPU time, from 0 to 1, that went to all processes of one name.
type ProgramShare struct {
	Name  string  `json:"name"`
	Share float64 `json:"share"`
}

// String returns the saturation for people to read, as a clause.
func (s Saturation) String() string {
	cores := strconv.FormatFloat(s.Cores, 'g', 4, 64) + " cores"
	subject := "this machine's " + cores + " were full"
	switch {
	case s.Quota:
		subject = "this machine's CPU quota of " + cores + " was full"
	case s.Cores == 1:
		subject = "this machine's one core was full"
	}
	text := fmt.Sprintf("%s for %s of %s", subject, Seconds.Format(s.FullSeconds), Seconds.Format(s.WindowSeconds))
	var shares []string
	for _, program := range s.Programs {
		shares = append(shares, fmt.Sprintf("%s %.0f%%", program.Name, 100*program.Share))
	}
	if len(shares) > 0 {
		text += " (" + strings.Join(shares, ", ") + ")"
	}
	if s.ClusterMayBeRemote {
		return text + ", which can delay Plimsoll, but not a cluster that runs elsewhere"
	}
	return text + ", so the machine may be the limit"
}
