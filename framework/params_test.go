package framework_test

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

type limitConfig struct {
	Namespace, File string
	Limit           int
}

var (
	errNegative       = errors.New("limit is negative")
	errOtherNamespace = errors.New("namespace cannot change")
)

func (c limitConfig) Validate() error {
	if c.Limit < 0 {
		return errNegative
	}
	return nil
}

func (c limitConfig) Needs() framework.Needs { return framework.Needs{HasLimit: c.Limit > 0} }

func (c *limitConfig) ReadFiles(read func(path string, into any) error) error {
	return read(c.File, &c.Limit)
}

type fixedLimit struct{}

func (fixedLimit) Attach(*fold.Sources, limitConfig) error { return nil }
func (fixedLimit) Write(*fold.Sheet, limitConfig)          {}

// addedLimit adds the gather's limit to the start's.
type addedLimit struct{ fixedLimit }

func (addedLimit) Adjust(start, next limitConfig) (limitConfig, error) {
	if next.Namespace != start.Namespace {
		return next, errOtherNamespace
	}
	start.Limit += next.Limit
	return start, nil
}

func isRefusal(want error) OmegaMatcher {
	return And(BeAssignableToTypeOf(&framework.InvalidParamsError{}), MatchError(want))
}

func TestBindDecodesReadsFilesAndThenValidates(t *testing.T) {
	g := NewWithT(t)
	method := fold.Define(framework.Method{Name: "Limit"}, func() fixedLimit { return fixedLimit{} })
	withFile := func(limit int) framework.ParamSource {
		source := framework.FromConfig(limitConfig{})
		source.ReadFile = func(_ string, into any) error {
			*into.(*int) = limit
			return nil
		}
		return source
	}
	params, err := method.Bind(withFile(3))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(params.Needs()).To(Equal(framework.Needs{HasLimit: true}))

	params, err = method.Bind(withFile(-1))
	g.Expect(err).To(isRefusal(errNegative))
	g.Expect(params.IsZero()).To(BeTrue())

	_, err = method.Bind(framework.FromConfig("limit: 3"))
	g.Expect(err).To(MatchError("the method takes framework_test.limitConfig, not string"))
	_, err = framework.Method{Name: "Bare"}.Bind(framework.ParamSource{})
	g.Expect(err).To(MatchError(ContainSubstring("not made by framework.Define")))
}

func TestAGathersParamsAreBoundAgainstTheStarts(t *testing.T) {
	g := NewWithT(t)
	bindGather := func(method framework.Method, config limitConfig) (framework.Params, error) {
		start, err := method.Bind(framework.FromConfig(limitConfig{Namespace: "a", Limit: 1}))
		g.Expect(err).NotTo(HaveOccurred())
		return start.BindGather(framework.FromConfig(config))
	}
	added := fold.Define(framework.Method{Name: "Added"}, func() addedLimit { return addedLimit{} })
	g.Expect(bindGather(added, limitConfig{Namespace: "a", Limit: 2})).To(HaveField("Config()", HaveField("Limit", 3)))
	_, err := bindGather(added, limitConfig{Namespace: "b"})
	g.Expect(err).To(isRefusal(errOtherNamespace))

	fixed := fold.Define(framework.Method{Name: "Fixed"}, func() fixedLimit { return fixedLimit{} })
	g.Expect(bindGather(fixed, limitConfig{Namespace: "a", Limit: 2})).To(HaveField("Config()", HaveField("Limit", 1)))
	_, err = bindGather(fixed, limitConfig{Limit: -1})
	g.Expect(err).To(isRefusal(errNegative))
}
