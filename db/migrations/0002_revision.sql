-- It counts the winners that have been replaced or removed, by whatever program, so that a server
-- can tell whether those that it remembers still stand.
CREATE TABLE revision (
  number BIGINT NOT NULL
);
INSERT INTO revision (number) VALUES (0);

-- For sqlite:
CREATE TRIGGER winner_replaced AFTER UPDATE ON winners
BEGIN
  UPDATE revision SET number = number + 1;
END;

CREATE TRIGGER winner_removed AFTER DELETE ON winners
BEGIN
  UPDATE revision SET number = number + 1;
END;

-- For postgres:
CREATE FUNCTION next_revision() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  UPDATE revision SET number = number + 1;
  RETURN NULL;
END $$;

CREATE TRIGGER winner_changed AFTER UPDATE OR DELETE ON winners
FOR EACH ROW EXECUTE FUNCTION next_revision();
