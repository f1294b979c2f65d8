package checks_test

import (
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/checks"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

func sumOn(c *frameworktest.Cluster, sum string) *checks.ObjectCount {
	m := checks.NewObjectCount(checks.CountConfig{APIVersion: "example.com/v1", Kind: "Database", Where: "object.spec.size != 99", Sum: sum})
	c.Start(m)
	return m
}

func TestASumIsWeightedByTime(t *testing.T) {
	c := frameworktest.New(t)
	c.Apply(db("a", 2), db("b", 4), db("left-out", 99))
	m := sumOn(c, "object.spec.size")
	c.Advance(time.Second)
	c.Apply(db("a", 20), db("a", -8))
	c.Advance(time.Second)
	c.Delete(db("a", 0))
	c.Advance(2 * time.Second)
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Pass, "sum == 4", "sum.min == -4", "sum.max == 24", "sum.mean == 2.5")
	resulttest.Declared(t, checks.Methods()[1], result)
}

func TestASumOfFractionsIsExact(t *testing.T) {
	for _, sum := range []string{`string(object.spec.size) + "00m"`, "double(object.spec.size) / 10.0", `quantity(string(object.spec.size) + "00m")`} {
		c := frameworktest.New(t)
		m := sumOn(c, sum)
		c.Apply(db("a", 1), db("b", 2))
		c.Delete(db("a", 0), db("b", 0))
		resulttest.Check(t, c.Gather(m), reports.Pass, "sum == 0", "sum.min == 0", "sum.max == 0.3")
	}
}

func TestASumWithEvidenceMissing(t *testing.T) {
	outage := func(end func(*frameworktest.Cluster)) reports.Result {
		c := frameworktest.New(t)
		c.Apply(db("a", 10), db("b", 0))
		m := sumOn(c, "object.spec.size")
		c.Advance(time.Second)
		c.Disconnect()
		c.Apply(db("b", 10))
		c.Advance(time.Second)
		c.Apply(db("a", 0))
		end(c)
		return c.Gather(m)
	}
	late := outage((*frameworktest.Cluster).Resume)
	resulttest.Check(t, late, reports.Pass, "sum.max == 20", "sum.min == 10")
	resulttest.Text(t, late, "sum.mean", "10 to 15")

	lost := outage((*frameworktest.Cluster).Relist)
	for name, want := range map[string]string{"sum": "10", "sum.min": "10 or less", "sum.max": "10 or more", "sum.mean": "any value"} {
		resulttest.Text(t, lost, name, want)
	}

	c := frameworktest.New(t)
	c.Apply(db("a", 1))
	unknown := c.Gather(sumOn(c, "object.status.used"))
	resulttest.Check(t, unknown, reports.Inconclusive)
	resulttest.Text(t, unknown, "sum", "any value")
}
