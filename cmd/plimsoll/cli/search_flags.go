package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/scenarios"
)

type searchFlags struct {
	runFlags
	vary      []string
	precision string
	confirm   int
}

func (f *searchFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.vary, "vary", nil, "the variable to search, and its range of whole numbers: NAME=LOW..HIGH")
	flags.StringVar(&f.precision, "precision", "5%", "how far apart the values that pass and fail may be at the end")
	flags.IntVar(&f.confirm, "confirm", 2, "how many trials each of those two needs")
	f.runFlags.register(command)
	registerWorkers(flags, &f.run)
	flags.Lookup("keep").Hidden = true // refused below, with the reason
}

var varyForm = regexp.MustCompile(`^([^=]+)=(\d{1,9})\.\.(\d{1,9})$`)

func (f *searchFlags) plan() (scenarios.SearchPlan, error) {
	plan, err := f.parseVary()
	if err != nil {
		return plan, err
	}
	plan.Confirm = f.confirm
	plan.Precision, err = parsePrecision(f.precision)
	if err != nil {
		return plan, err
	}
	variesNodes := plan.Variable == scenarios.NodesVariable
	isSet := slices.ContainsFunc(f.load.Set, func(pair string) bool { return strings.HasPrefix(pair, plan.Variable+"=") })
	switch {
	case f.confirm < 1:
		return plan, errors.New("--confirm must be 1 or more")
	case isSet || variesNodes && f.load.Cluster.Nodes != 0:
		return plan, fmt.Errorf("%s is both set and varied: give one or the other", plan.Variable)
	case variesNodes && plan.Low == 0:
		return plan, errors.New("--vary Nodes must start at 1 or more")
	case f.run.Keep:
		return plan, errors.New("search takes no --keep, as every trial must start clean: use run for the value that you want to look at")
	}
	return plan, nil
}

func (f *searchFlags) parseVary() (scenarios.SearchPlan, error) {
	var plan scenarios.SearchPlan
	if len(f.vary) != 1 {
		return plan, errors.New("search needs one --vary NAME=LOW..HIGH")
	}
	parts := varyForm.FindStringSubmatch(f.vary[0])
	if parts == nil {
		return plan, fmt.Errorf("--vary is %q: write NAME=LOW..HIGH, with whole numbers from 0 to 999999999", f.vary[0])
	}
	plan.Variable = parts[1]
	plan.Low, _ = strconv.Atoi(parts[2]) // they are digits
	plan.High, _ = strconv.Atoi(parts[3])
	if plan.Low >= plan.High {
		return plan, fmt.Errorf("--vary is %q: LOW must be below HIGH", f.vary[0])
	}
	return plan, nil
}

// parsePrecision reads a percentage or a fraction.
func parsePrecision(text string) (float64, error) {
	number, isPercentage := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(number, 64)
	if isPercentage {
		share /= 100
	}
	inRange := share >= 0 && share < 1 // false for NaN
	if err != nil || !inRange {
		return 0, fmt.Errorf("--precision is %q: write a percentage below 100, such as 5%%", text)
	}
	return share, nil
}
