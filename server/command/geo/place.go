package geo

import (
	"math"
	"strconv"

	"github.com/kermes-db/kermes/encoding/geohash"
	"github.com/kermes-db/kermes/encoding/number"
	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store/collection"
	"github.com/kermes-db/kermes/store/zset"
)

// parsePoint reads a longitude and a latitude.
func parsePoint(args [][]byte) (p geohash.Point, err error) {
	if p.Longitude, err = command.Float(args[0]); err != nil {
		return p, err
	}
	if p.Latitude, err = command.Float(args[1]); err != nil {
		return p, err
	}
	if !p.Valid() {
		return p, command.Error("ERR invalid longitude,latitude pair " + degreesText(p.Longitude) + "," + degreesText(p.Latitude))
	}
	return p, nil
}

// degreesText is C's "%f".
func degreesText(degrees float64) string {
	if math.IsInf(degrees, 0) {
		return string(number.AppendFloat(nil, degrees))
	}
	return strconv.FormatFloat(degrees, 'f', 6, 64)
}

// parseUnit returns the metres in a unit.
func parseUnit(arg []byte) (float64, error) {
	var word command.Keyword
	switch string(word.Of(arg)) {
	case "m":
		return 1, nil
	case "km":
		return 1000, nil
	case "ft":
		return 0.3048, nil
	case "mi":
		return 1609.34, nil
	}
	return 0, command.Error("ERR unsupported unit provided. please use M, KM, FT, MI")
}

// replyDistance writes four decimals, rounding the scaled value as Redis does.
func replyDistance(w *resp.Writer, distance float64) {
	const scale = 10000
	var room [number.FloatLenMax]byte
	scaled := uint64(math.RoundToEven(distance * scale))
	text := number.AppendUint(room[:0], scaled/scale)
	point := len(text)
	text = number.AppendUint(text, scale+scaled%scale) // The leading 1 keeps the zeros.
	text[point] = '.'
	w.Bulk(text)
}

func replyPoint(w *resp.Writer, score float64) {
	p := geohash.Decode(score)
	w.Array(2)
	w.Double(p.Longitude)
	w.Double(p.Latitude)
}

func add(c *command.Call, room *zset.ScoreRoom) error {
	var mode zset.Mode
	places, countUpdates := c.Args[2:], false
	for ; len(places) > 0; places = places[1:] {
		if command.Is(places[0], "nx") {
			mode |= zset.OnlyNew
		} else if command.Is(places[0], "xx") {
			mode |= zset.OnlyExisting
		} else if command.Is(places[0], "ch") {
			countUpdates = true
		} else {
			break
		}
	}
	if len(places) == 0 || len(places)%3 != 0 || mode == zset.OnlyNew|zset.OnlyExisting {
		return command.ErrSyntax
	}
	scores := room[:0]
	for i := 0; i < len(places); i += 3 {
		p, err := parsePoint(places[i:])
		if err != nil {
			return err
		}
		scores = append(scores, geohash.Encode(p))
	}
	k := c.DB.Write(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	added, updated := z.AddAll(scores, places[2:], 3, mode)
	if added+updated > 0 {
		z.Notify("zadd")
		effect := c.PropagateAs("ZADD").Args(c.Args[1 : len(c.Args)-len(places)])
		for i, score := range scores {
			effect.Int(int64(score)).Arg(places[3*i+2])
		}
	}
	if countUpdates {
		added += updated
	}
	return c.ReplyInt(added)
}

// describe replies with something for each member that is named.
func describe(c *command.Call, found func(*resp.Writer, float64), missing func(*resp.Writer)) error {
	k := c.DB.Read(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	members := c.Args[2:]
	c.Reply.Array(len(members))
	for i, member := range members {
		collection.LookAhead(&k, members, i, 1)
		if score, ok := z.Score(member); ok {
			found(c.Reply, score)
		} else {
			missing(c.Reply)
		}
	}
	return nil
}

func positions(c *command.Call) error { return describe(c, replyPoint, (*resp.Writer).NullArray) }

func hashes(c *command.Call) error { return describe(c, replyHash, (*resp.Writer).Null) }

func replyHash(w *resp.Writer, score float64) {
	var room [geohash.TextLen]byte
	w.Bulk(geohash.AppendText(room[:0], geohash.Decode(score)))
}

func distance(c *command.Call) (err error) {
	unit := 1.0
	if len(c.Args) > 5 {
		return command.ErrSyntax
	}
	if len(c.Args) == 5 {
		if unit, err = parseUnit(c.Args[4]); err != nil {
			return err
		}
	}
	k := c.DB.Read(c.Args[1])
	z, err := zset.Of(&k)
	if err != nil {
		return err
	}
	from, hasFrom := z.Score(c.Args[2])
	to, hasTo := z.Score(c.Args[3])
	if !hasFrom || !hasTo {
		return c.ReplyNull()
	}
	replyDistance(c.Reply, geohash.Distance(geohash.Decode(from), geohash.Decode(to))/unit)
	return nil
}
