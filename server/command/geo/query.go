package geo

import (
	"math"

	"github.com/kermes-db/kermes/encoding/geohash"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/zset"
)

// form tells the search commands apart. The zero form is GEORADIUS_RO.
type form uint8

const (
	general  form = 1 << iota // options give the centre and the shape
	byMember                  // a member is the centre
	storing                   // there is, or may be, a destination
)

// query is the arguments of a search.
type query struct {
	form form
	set  zset.Set

	centre        geohash.Point
	width, height float64 // in units; both are the radius of a circle
	unit          float64 // in metres

	fromMember, fromPoint, circle, box bool

	// Valkey sends its searches by polygon to replicas as they came.
	takesPolygon bool
	polygon      geohash.Polygon

	withDistance, withHash, withPoint bool

	direction float64 // 1 for the nearest first, -1 for the farthest, 0 for any order
	count     int64
	anyWillDo bool

	destination    [][]byte // its name, if there is one
	storeDistances bool
}

const unlimited = math.MaxInt64

func (q *query) parse(args [][]byte) error {
	options, err := q.parseFixed(args)
	for used := 0; err == nil && len(options) > 0; options = options[used:] {
		used, err = q.parseOption(options)
	}
	switch {
	case err != nil:
		return err
	case q.destination != nil && q.extras() > 0:
		subject := "STORE option in GEORADIUS"
		if q.form&general != 0 {
			subject = "GEOSEARCHSTORE"
		}
		return command.Error("ERR " + subject + " is not compatible with WITHDIST, WITHHASH and WITHCOORD options")
	case q.form&general != 0 && !q.fromMember && !q.fromPoint:
		return command.Error("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for " + string(args[0]))
	case q.form&general != 0 && !q.circle && !q.box:
		return command.Error("ERR exactly one of BYRADIUS and BYBOX can be specified for " + string(args[0]))
	case q.anyWillDo && q.count == 0:
		return command.Error("ERR the ANY argument requires COUNT argument")
	case q.count == 0:
		q.count = unlimited
	case q.direction == 0 && !q.anyWillDo:
		q.direction = 1
	}
	return nil
}

// parseFixed takes the arguments that have fixed positions, and returns the rest.
func (q *query) parseFixed(args [][]byte) (options [][]byte, err error) {
	switch {
	case q.form == general:
		return args[2:], nil
	case q.form == general|storing:
		q.destination = args[1:2]
		return args[3:], nil
	case q.form&byMember == 0:
		if q.centre, err = parsePoint(args[2:]); err == nil {
			err = q.parseCircle(args[4:])
		}
		return args[6:], err
	case q.set.Len() > 0: // For a missing key Redis does not even check the radius.
		if err = q.centreOn(args[2]); err == nil {
			err = q.parseCircle(args[3:])
		}
	}
	return args[5:], err
}

// parseOption takes the option at the start of args and returns its length.
func (q *query) parseOption(args [][]byte) (used int, err error) {
	var room command.Keyword
	word, values := room.Of(args[0]), args[1:]
	switch string(word) {
	case "withdist":
		q.withDistance = true
	case "withhash":
		q.withHash = true
	case "withcoord":
		q.withPoint = true
	case "any":
		q.anyWillDo = true
	case "asc":
		q.direction = 1
	case "desc":
		q.direction = -1
	case "count":
		if len(values) == 0 {
			return 0, command.ErrSyntax
		}
		if q.count, err = command.Int(values[0]); err == nil && q.count <= 0 {
			err = command.Error("ERR COUNT must be > 0")
		}
		return 2, err
	case "store", "storedist":
		q.storeDistances = string(word) == "storedist"
		if q.form&(general|storing) == storing && len(values) > 0 {
			q.destination = values[:1]
			return 2, nil
		}
		if q.form != general|storing || !q.storeDistances {
			return 0, command.ErrSyntax
		}
	default:
		return q.parseGeneralOption(word, values)
	}
	return 1, nil
}

func (q *query) parseGeneralOption(word []byte, values [][]byte) (used int, err error) {
	switch {
	case q.form&general == 0:
	case string(word) == "frommember" && len(values) >= 1 && !q.fromPoint:
		if q.fromMember = true; q.set.Len() > 0 {
			err = q.centreOn(values[0])
		}
		return 2, err
	case string(word) == "fromlonlat" && len(values) >= 2 && !q.fromMember:
		q.fromPoint = true
		q.centre, err = parsePoint(values)
		return 3, err
	case string(word) == "byradius" && len(values) >= 2 && !q.box:
		return 3, q.parseCircle(values)
	case string(word) == "bybox" && len(values) >= 3 && !q.circle:
		return 4, q.parseBox(values)
	case string(word) == "bypolygon" && len(values) >= 1 && q.takesPolygon:
		return q.parsePolygon(values)
	}
	return 0, command.ErrSyntax
}

// parsePolygon sets up the search of a circle around the polygon.
func (q *query) parsePolygon(args [][]byte) (used int, err error) {
	const verticesMin = 3
	count, err := command.IntIn(args[0], verticesMin, int64(len(args)-1)/2)
	if err != nil {
		return 0, err
	}
	q.polygon = make(geohash.Polygon, count)
	for i := range q.polygon {
		if q.polygon[i], err = parsePoint(args[1+2*i:]); err != nil {
			return 0, err
		}
	}
	q.centre = q.polygon.Centre()
	q.fromPoint, q.circle, q.width, q.unit = true, true, q.polygon.Reach(q.centre), 1
	return 2 + 2*len(q.polygon), nil
}

func (q *query) centreOn(member []byte) error {
	score, found := q.set.Score(member)
	if !found {
		return command.Error("ERR could not decode requested zset member")
	}
	q.centre = geohash.Decode(score)
	return nil
}

func (q *query) parseCircle(args [][]byte) (err error) {
	radius, ok := number.ParseFloat(args[0])
	if !ok {
		return command.Error("ERR need numeric radius")
	}
	if radius < 0 {
		return command.Error("ERR radius cannot be negative")
	}
	q.circle, q.width, q.height = true, radius, radius
	q.unit, err = parseUnit(args[1])
	return err
}

func (q *query) parseBox(args [][]byte) (err error) {
	var ok bool
	if q.width, ok = number.ParseFloat(args[0]); !ok {
		return command.Error("ERR need numeric width")
	}
	if q.height, ok = number.ParseFloat(args[1]); !ok {
		return command.Error("ERR need numeric height")
	}
	if q.width < 0 || q.height < 0 {
		return command.Error("ERR height or width cannot be negative")
	}
	q.box = true
	q.unit, err = parseUnit(args[2])
	return err
}

// extras counts what the reply gives beside each member.
func (q *query) extras() (count int) {
	for _, wanted := range [...]bool{q.withDistance, q.withHash, q.withPoint} {
		if wanted {
			count++
		}
	}
	return count
}

func (q *query) area() geohash.Area {
	if q.box {
		return geohash.Box(q.centre, q.width*q.unit, q.height*q.unit)
	}
	return geohash.Circle(q.centre, q.width*q.unit)
}
