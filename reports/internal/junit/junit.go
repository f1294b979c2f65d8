// Package junit is the JUnit XML that CI systems show as test results.
package junit

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// Suite is a testsuite element.
type Suite struct {
	XMLName   xml.Name `xml:"testsuite"`
	Name      string   `xml:"name,attr"`
	Tests     int      `xml:"tests,attr"`
	Failures  int      `xml:"failures,attr"`
	Errors    int      `xml:"errors,attr"`
	Skipped   int      `xml:"skipped,attr"`
	Time      Seconds  `xml:"time,attr"`
	Timestamp string   `xml:"timestamp,attr,omitempty"`
	Cases     []Case   `xml:"testcase"`

	names map[string]int
}

// Case is a testcase element.
type Case struct {
	Name    string   `xml:"name,attr"`
	Class   string   `xml:"classname,attr"`
	Time    Seconds  `xml:"time,attr"`
	Failure *Problem `xml:"failure"`
	Error   *Problem `xml:"error"`
	Skipped *Problem `xml:"skipped"`
	Output  string   `xml:"system-out,omitempty"`
}

// Problem says why a case did not pass.
type Problem struct {
	Message string `xml:"message,attr,omitempty"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// Seconds is a length of time, written with no exponent.
type Seconds float64

// MarshalText implements encoding.TextMarshaler.
func (s Seconds) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, math.Round(float64(s)*1000)/1000, 'f', -1, 64), nil
}

// Add appends a case. JUnit has no word for inconclusive, so that is an error, which no CI system shows as a pass.
func (s *Suite) Add(c Case, verdict reports.Verdict, reason string) {
	c.Name, c.Class = layout.Clean(c.Name), layout.Clean(c.Class)
	if s.names == nil {
		s.names = map[string]int{}
	}
	// CI systems keep only one case of a name.
	key := c.Class + "\n" + c.Name
	s.names[key]++
	if s.names[key] > 1 {
		c.Name += fmt.Sprintf(" (%d)", s.names[key])
	}
	reason = layout.Clean(cmp.Or(reason, string(verdict)))
	switch verdict {
	case reports.Pass:
	case reports.Skipped:
		c.Skipped = &Problem{Message: reason}
		s.Skipped++
	case reports.Fail:
		c.Failure = &Problem{Message: layout.Clip(reason, 300), Type: "fail", Text: reason}
		s.Failures++
	default:
		c.Error = &Problem{Message: layout.Clip(reason, 300), Type: "inconclusive", Text: reason}
		s.Errors++
	}
	s.Tests++
	s.Cases = append(s.Cases, c)
}

// Write writes the suite as a whole document.
func (s Suite) Write(w io.Writer) error {
	s.Name = layout.Clean(s.Name)
	data, err := xml.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	return err
}
